"""A dict with a maximum size, for entries whose removal depends on an event that may never occur."""

from typing import Any, Final, TypeVar

Value = TypeVar("Value")

_MAX_SIZE: Final = 10_000
_EVICTION_BATCH_SIZE: Final = 1000


class BoundedDict(dict[Any, Value]):
    """Evicts the entries that were inserted first when an assignment exceeds `_MAX_SIZE`."""

    def __setitem__(self, key: Any, value: Value) -> None:
        super().__setitem__(key, value)
        if len(self) > _MAX_SIZE:
            for oldest_key in list(self)[:_EVICTION_BATCH_SIZE]:
                self.pop(oldest_key, None)
