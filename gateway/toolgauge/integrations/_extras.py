"""Report a missing framework as an `ImportError` that names the package extra to install."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        message = f'This integration requires its framework: pip install "toolgauge[{extra}]" ({error})'
        raise ImportError(message, name=error.name) from error
