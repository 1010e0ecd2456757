"""Converting numpy and pandas values to built-in types, for their canonical text.

Neither library is imported: if such a value exists, its library is already in `sys.modules`.
"""

import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, Final, NamedTuple

# A smaller array equals the nested list of its elements. A larger one is hashed as binary data.
_MAX_LIST_SIZE: Final = 16_384
_CHUNK_SIZE: Final = 65_536
# A broadcast or windowed view may have this many elements, or this multiple of the memory that it spans.
_MAX_VIEW_SIZE: Final = 1 << 20
_MAX_VIEW_EXPANSION: Final = 32
_MAX_EXACT_INTEGER: Final = 2**53


class ArrayContent(NamedTuple):
    """An array as data that `CanonicalEncoder` can encode."""

    type_name: str | None
    content: object
    labels: Iterable[object] = ()  # Names of columns or fields, which are checked for secret names.


def convert_scalar(value: Any) -> Any:
    """Return the Python value that equals a numpy or pandas scalar, and any other `value` itself."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas is not None:
        if value is pandas.NaT or value is pandas.NA:
            return None
        if isinstance(value, pandas.Timestamp):
            if value.tzinfo is None:
                return _convert_time(value.to_datetime64())
            instant = _convert_time(value.tz_convert(None).to_datetime64())
            return instant.replace(tzinfo=UTC) if isinstance(instant, datetime) else f"{instant}Z"
        if isinstance(value, pandas.Timedelta):
            return _convert_time(value.to_timedelta64())
        if isinstance(value, pandas.Period | pandas.Interval):
            return repr(value)
    if numpy is None or not isinstance(value, numpy.generic):
        return value
    if value.dtype.kind in "mM":
        return _convert_time(value)
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    item = value.item()
    if isinstance(item, numpy.generic):  # Extended precision.
        rounded = complex(value) if value.dtype.kind == "c" else float(value)
        return rounded if rounded == value else str(value)
    return item


def _convert_time(value: Any) -> object:
    """Return a datetime64 or timedelta64 as Python's type, or as text if that would lose precision."""
    item = value.item()
    if item is None or isinstance(item, datetime | timedelta):
        return item
    if value.dtype.kind == "m" and value.dtype.str.endswith(("Y]", "M]", "m8")):  # No fixed duration.
        return str(value)
    microseconds = value.astype(f"{value.dtype.kind}8[us]")
    item = microseconds.item()
    return item if isinstance(item, datetime | timedelta) and microseconds == value else str(value)


def convert_array(value: Any) -> ArrayContent | None:
    """Return the content of an array, frame, series or index, whatever its dtype and memory layout."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy is not None and isinstance(value, numpy.ndarray):
        return _convert_ndarray(value, numpy)
    if pandas is None:
        return None
    if isinstance(value, pandas.DataFrame):
        columns = [column.array for _, column in value.items()]
        return ArrayContent("DataFrame", [value.columns, value.index, columns], value.columns)
    if isinstance(value, pandas.Series):
        labels = [value.name, *value.index[:_MAX_LIST_SIZE]]
        return ArrayContent("Series", [value.name, value.index, value.array], labels)
    if isinstance(value, pandas.RangeIndex) and len(value) > _MAX_VIEW_SIZE:
        return ArrayContent(None, range(value[0], value[-1] + 1, value.step))
    if not isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return None
    if getattr(value.dtype, "tz", None) is not None:
        return ArrayContent("UTC", value.tz_convert(None).to_numpy())
    dtype = getattr(value.dtype, "numpy_dtype", value.dtype)
    is_numeric = isinstance(dtype, numpy.dtype) and dtype.kind in "biufcmM"  # type: ignore[union-attr]
    if is_numeric and (dtype.kind in "fcmM" or not pandas.isna(value).any()):
        return ArrayContent(None, value.to_numpy())
    if isinstance(value, pandas.MultiIndex):
        return ArrayContent(None, value.tolist())
    return ArrayContent(None, value.to_numpy(dtype=object, na_value=None))


def _convert_ndarray(array: Any, numpy: Any) -> ArrayContent | None:
    if type(array) is not numpy.ndarray:
        if isinstance(array, numpy.ma.MaskedArray):
            return ArrayContent("MaskedArray", [array.filled(0), numpy.ma.getmaskarray(array)])
        if not type(array).__module__.startswith("numpy"):  # A subclass may add meaning, such as a unit.
            return None
        array = numpy.asarray(array)
    extent_bytes = sum(
        abs(stride) * (length - 1) for stride, length in zip(array.strides, array.shape, strict=True)
    )
    if array.size > _MAX_VIEW_SIZE and array.nbytes > _MAX_VIEW_EXPANSION * (extent_bytes + array.itemsize):
        return None
    dtype_kind = array.dtype.kind
    if array.dtype.names:
        return ArrayContent("ndarray", {name: array[name] for name in array.dtype.names})
    if array.size == 0 and array.ndim > 1:
        return ArrayContent("ndarray", [array.shape])
    if array.size > _MAX_LIST_SIZE and dtype_kind in "biufcmM":
        return ArrayContent("ndarray", [array.shape, _hash_elements(array, numpy)])
    if dtype_kind in "mM":  # tolist() gives nanoseconds as integers.
        return ArrayContent(None, list(array) if array.ndim else array[()])
    return ArrayContent(None, array.tolist())


def _hash_elements(array: Any, numpy: Any) -> str:
    """Hash the elements in row order, with one chunk in memory at a time."""
    hasher = sha256()
    elements = array.reshape(-1) if array.flags.c_contiguous else array.flat
    for start in range(0, array.size, _CHUNK_SIZE):
        with numpy.errstate(all="ignore"):
            chunk = _widen_chunk(elements[start : start + _CHUNK_SIZE], numpy)
        hasher.update(chunk.dtype.str.encode())
        hasher.update(chunk.tobytes())
    return hasher.hexdigest()


def _widen_chunk(chunk: Any, numpy: Any) -> Any:
    """Return `chunk` in a dtype that depends on its values alone, with -0.0 and NaN payloads normalized."""
    dtype_kind = chunk.dtype.kind
    if dtype_kind == "b":
        return chunk != 0
    if dtype_kind in "mM":
        widened = chunk.astype(f"<{dtype_kind}8[us]")
        is_exact = numpy.array_equal(widened.astype(chunk.dtype), chunk, equal_nan=True)
        return widened if is_exact else chunk.astype(str)
    if dtype_kind in "iu" and max(-int(chunk.min()), int(chunk.max())) > _MAX_EXACT_INTEGER:
        return chunk.astype("<i8" if chunk.min() < 0 else "<u8")
    widened = chunk.astype("<c16" if dtype_kind == "c" else "<f8") + 0.0
    if chunk.itemsize > widened.itemsize and not numpy.array_equal(widened, chunk, equal_nan=True):
        return chunk.astype(str)
    widened[numpy.isnan(widened)] = numpy.nan
    return widened
