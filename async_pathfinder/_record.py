"""An immutable record. `dataclasses` takes longer to import than a whole search takes to run."""

from __future__ import annotations

from . import _hints as hints

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ClassVar, dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


_set = object.__setattr__


@dataclass_transform(frozen_default=True)
class Record:
    """Fields are the class's annotations, in order. A class attribute is a field's default."""

    if TYPE_CHECKING:
        _fields: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        cls._fields = getattr(cls, "_fields", ()) + tuple(cls.__annotations__)
        setattr(cls, "__match_args__", cls._fields)  # noqa: B010 - mypy derives its own

    def __init__(self, *values: object, **named: object) -> None:
        fields, cls = self._fields, type(self)
        if named or len(values) != len(fields):
            rest = fields[len(values) :]
            absent = [name for name in rest if name not in named and not hasattr(cls, name)]
            if len(values) > len(fields) or absent or any(name not in rest for name in named):
                given = ", ".join([f"{len(values)} by position", *named])
                raise TypeError(f"{cls.__name__} has the fields {', '.join(fields)}; got {given}")
            values += tuple(named[name] if name in named else getattr(cls, name) for name in rest)
        _set(self, "__dict__", dict(zip(fields, values)))  # noqa: B905

    def to_dict(self) -> dict[str, hints.Any]:
        """Plain data, as `--json` prints it."""
        return {field: _plain(value) for field, value in vars(self).items()}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{field}={value!r}" for field, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


def _plain(value: object) -> object:
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Exception) else value
