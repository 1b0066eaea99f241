"""Whether the compiler's pieces come from one CUDA release, and the pins that make it so."""

from __future__ import annotations

from .. import _versions as versions
from .._catalog import COMPONENTS
from .conflicts import release as release
from .remedies import quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._catalog import Component
    from .._model import Found

NVCC, PTXAS = COMPONENTS["binary", "nvcc"], COMPONENTS["binary", "ptxas"]
CRT, HEADERS = COMPONENTS["header", "crt"], COMPONENTS["header", "cudart"]
NVVM = COMPONENTS["bitcode", "device"]
PIECES = {NVCC: "nvcc", PTXAS: "ptxas", CRT: "crt", NVVM: "NVVM", HEADERS: "the runtime's headers"}


def pins(rows: Iterable[Component], wanted: versions.Version) -> str:
    names = dict.fromkeys(row.package.wheel(wanted[0]) for row in rows)
    return "pip install " + " ".join(quoted(f"{n}=={versions.dotted(wanted)}.*") for n in names)


def mismatch(pieces: dict[Component, Found]) -> str | None:
    """The pins follow the runtime, since that is what frameworks hold in place."""
    known = {row: found for row in PIECES if (found := pieces.get(row)) and release(found)}
    if len({release(found) for found in known.values()}) < 2:
        return None
    anchor = next(row for row in (HEADERS, PTXAS, *known) if row in known)
    wanted = release(known[anchor])
    odd = [row for row, found in known.items() if release(found) != wanted]
    sides = [f"{PIECES[row]} {known[row].cuda} ({known[row].path})" for row in (odd[0], anchor)]
    return (
        f"{sides[0]} and {sides[1]} are from different CUDA releases, so builds fail. "
        f"Take them from one: {pins((row for row in known if row is not HEADERS), wanted)}"
    )
