"""CUDA warms up for one package while the server already answers.

Run: PACKAGE=onnxruntime uvicorn examples.fastapi_app:app
"""

import asyncio
import os
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.responses import JSONResponse

import async_pathfinder as ap

PACKAGE = os.environ.get("PACKAGE", "torch")
state = {"ready": False, "done": 0, "total": None, "errors": []}


async def warm_up() -> None:
    try:
        result = await ap.load_for(
            PACKAGE, progress=lambda step: state.update(done=step.done, total=step.total)
        )
        state["errors"] = [str(failure.error) for failure in result.failed]
        state["ready"] = not result.failed
    except ap.PathfinderError as error:
        state["errors"] = [str(error)]


@asynccontextmanager
async def lifespan(app: FastAPI):
    task = asyncio.create_task(warm_up())
    yield
    task.cancel()


app = FastAPI(lifespan=lifespan)


@app.get("/health")
async def health():
    return {"alive": True}


@app.get("/ready")
async def ready():
    return JSONResponse(state, 200 if state["ready"] else 503)
