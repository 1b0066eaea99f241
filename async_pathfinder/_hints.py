"""The types in public signatures, made on first use.

They need `typing`, `ctypes` and `packaging`, which together take longer to import than a search
takes to run. Only `typing.get_type_hints` and type checkers ever ask for them.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._types import *  # noqa: F403
else:

    def __getattr__(name):
        if name.startswith("__"):
            raise AttributeError(name)
        from . import _types

        return getattr(_types, name)
