"""Chooses what goes into a toolkit: the answer, with a compiler whose pieces are of one release."""

from __future__ import annotations

from .. import _versions as versions
from .._catalog import COMPONENTS
from .._choose import compiler
from .._errors import ToolkitError
from .._waiting import together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Component
    from .._choose.resolver import Resolver
    from .._disk.copies import Copy

#: They go with the compiler where its release has them, and otherwise come from the answer.
_COMPANIONS = [
    COMPONENTS[key]
    for key in (
        *(("header", name) for name in ("cccl", "nvcc", "nvvm")),
        *(("static", name) for name in ("cudadevrt", "cudart_static")),
        *(("binary", name) for name in ("nvlink", "fatbinary")),
    )
]


def _release(copy: Copy | None) -> versions.Version:
    return copy.origin.cuda if copy else ()


def _absent_pieces(chosen: dict[Component, Copy]) -> list[str]:
    nvcc, absent = chosen[compiler.NVCC], [row for row in compiler.PIECES if row not in chosen]
    if not absent:
        return []
    is_wheel = nvcc.source == "wheel" and _release(nvcc)
    how = (
        compiler.pins(absent, _release(nvcc))
        if is_wheel
        else "install the whole compiler (cuda-nvcc)"
    )
    names = " and ".join(compiler.PIECES[row] for row in absent)
    return [f"its nvcc cannot compile without {names}: {how}"]


async def match_compiler(resolver: Resolver, chosen: dict[Component, Copy]) -> list[str]:
    """Replace pieces in `chosen` until they are of one release. Gives the notes on that."""
    headers = chosen.get(compiler.HEADERS)
    if compiler.NVCC not in chosen:
        wanted = _release(headers) or (resolver.major_so_far or versions.NEWEST_KNOWN_MAJOR,)
        has_wheel = wanted[0] >= (compiler.NVCC.first_wheel or 0)
        pieces = compiler.NVCC, compiler.CRT, compiler.NVVM
        how = compiler.pins(pieces, wanted) if has_wheel else "install it with conda or from NVIDIA"
        return [f"it has no compiler, since no nvcc was found. To add one: {how}"]
    mismatch = compiler.mismatch(
        {row: c.found() for row in compiler.PIECES if (c := chosen.get(row))}
    )
    if not mismatch:
        return _absent_pieces(chosen)
    rows = [row for row in (*compiler.PIECES, *_COMPANIONS) if row in chosen]
    trails = await together(map(resolver.every_copy, rows))
    usable = {t.component: [copy for copy, why in t.copies if not why] for t in trails}
    for nvcc in sorted(usable[compiler.NVCC], key=lambda one: _release(one) != _release(headers)):
        same = {
            row: copy
            for row, copies in usable.items()
            for copy in reversed(copies)
            if _release(copy) == _release(nvcc)
        }
        if all(row in same for row in compiler.PIECES if row in chosen):
            chosen.update(same)
            return [
                f"the compiler and the runtime's headers are those of CUDA {nvcc.found().cuda} "
                f"({nvcc.path}), the one release that has all their pieces"
            ]
    raise ToolkitError(f"cannot make a toolkit: {mismatch}")
