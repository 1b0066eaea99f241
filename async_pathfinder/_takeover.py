"""Puts `compat`'s functions in the place of `cuda.pathfinder`'s public ones.

Its module stays, with its private parts and its classes: its clients import those parts, catch
those exceptions, and even test where they were defined.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import os
import sys
import warnings
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from ._cache import clear_cache
from ._catalog import COMPONENTS
from ._model import KINDS

_PEER = "cuda.pathfinder"
#: The kind that a function's first argument names, by a word of the function's name.
_KINDS = {"dynamic": "library"} | {kind: kind for kind in KINDS}
_MARK = "_from_async_pathfinder"


def take_over(compat: dict[str, Any]) -> None:
    try:
        peer = importlib.import_module(_PEER)
    except ImportError as error:
        raise ImportError(
            f"compat.install() has nothing to take over: {_PEER} cannot be imported ({error}). "
            f"Run `pip install cuda-pathfinder`, or use async_pathfinder.compat in its place."
        ) from error
    ours = {
        getattr(peer, name): function
        for name, function in compat.items()
        if isinstance(function, FunctionType) and name[0] != "_" and hasattr(peer, name)
        if not hasattr(getattr(peer, name), _MARK)
    }
    replaced = {id(theirs): _adapted(peer, function, theirs) for theirs, function in ours.items()}
    for name, value in list(vars(peer).items()):
        if id(value) in replaced:
            setattr(peer, name, replaced[id(value)])
    if early := [
        name for name, module in list(sys.modules.items()) if _has_bound(name, module, replaced)
    ]:
        warnings.warn(
            f"{', '.join(early[:5])} already imported functions of {_PEER}, and will keep its "
            f"answers. Call compat.install() before importing them.",
            RuntimeWarning,
            stacklevel=3,
        )


def _has_bound(name: str, module: object, replaced: dict[int, Any]) -> bool:
    if not replaced or name.startswith(_PEER) or type(module) is not ModuleType:
        return False
    return not replaced.keys().isdisjoint(map(id, list(vars(module).values())))


def _adapted(peer: ModuleType, ours: Callable[..., Any], theirs: Callable[..., Any]) -> Any:
    kind = next((kind for word, kind in _KINDS.items() if word in ours.__name__), None)

    @functools.wraps(ours)
    def call(*args: Any, **named: Any) -> Any:
        # A newer release of theirs may know a name that we do not.
        name = next(iter((*args, *named.values())), None)
        if kind and (kind, str(name).lower()) not in COMPONENTS:
            return theirs(*args, **named)
        try:
            return _their_result(peer, ours(*args, **named))
        except Exception as error:
            if type(error).__module__ != ours.__module__:
                raise
            raise getattr(peer, type(error).__name__, RuntimeError)(*error.args) from error

    call.__module__ = _PEER
    vars(call).update({_MARK: True, "cache_clear": clear_cache})
    return call


def _their_result(peer: ModuleType, result: Any) -> Any:
    if not dataclasses.is_dataclass(result) or not (
        kind := getattr(peer, type(result).__name__, None)
    ):
        return result
    fields = dict(vars(result))
    # A client takes "conda" to mean that CONDA_PREFIX is set, and holds the file.
    active = os.path.realpath(os.environ.get("CONDA_PREFIX") or os.devnull) + os.sep
    if fields["found_via"] == "conda" and not os.path.realpath(fields["abs_path"]).startswith(
        active
    ):
        fields["found_via"] = "system-search"
    return kind(**{field.name: fields.get(field.name) for field in dataclasses.fields(kind)})
