"""numpy and pandas values: equal values have equal digests, and different values different ones."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from toolgauge._core.digests.hashing import compute_digest
from toolgauge._tracing.call_identity import compute_call_identity

LARGE_ARRAY = np.arange(100_000)
DATETIME_ARRAY = LARGE_ARRAY.astype("datetime64[s]")
DATA_FRAME = pd.DataFrame({"id": [1, 2], "name": ["a", None], "at": pd.to_datetime([0, 10**9], utc=True)})


def replace_element(array, index, value):
    array = array.copy()
    array[index] = value
    return array


# The values in each inner list are equal, and differ from those in every other list.
EQUIVALENCE_CLASSES = [
    [5, np.int64(5), np.uint8(5), np.float32(5), np.longdouble(5), np.array(5)],
    [0.5, np.float16(0.5), np.float64(0.5)],
    [True, np.True_],
    ["a", np.str_("a")],
    [1 + 2j, np.complex64(1 + 2j)],
    [None, pd.NA, pd.NaT, np.datetime64("NaT", "s")],
    [np.datetime64("2027-01-31"), np.datetime64("2027-01-31T00:00:00")],
    [datetime(2027, 1, 31, 9), np.datetime64("2027-01-31T09", "ns"), pd.Timestamp("2027-01-31 09:00")],
    [datetime(2027, 1, 31, 9, tzinfo=UTC), pd.Timestamp("2027-01-31 10:00+01:00")],
    [pd.Timestamp(1), np.datetime64(1, "ns")],
    [pd.Timestamp(2)],
    [timedelta(seconds=5), np.timedelta64(5 * 10**9, "ns"), pd.Timedelta("5s")],
    [np.timedelta64(5, "M")],
    [pd.Period("2027-01")],
    [[1, 2], np.array([1, 2]), np.array([1.0, 2.0]), np.array([1, 2], object), pd.Index([1, 2])],
    [np.array([[1, 2], [3, 4]]), np.array([[1, 3], [2, 4]]).T],
    [np.array([1, 2, 3, 4])],
    [np.array([1], "datetime64[s]"), np.array([10**9], "datetime64[ns]")],
    [np.array([(1, 2.0)], [("a", "i4"), ("b", "f8")]), np.rec.array([(1, 2)], names="a,b")],
    [np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 9], mask=[0, 1])],
    [np.ma.array([1, 0], mask=[0, 0])],
    [np.zeros((0, 3))],
    [LARGE_ARRAY, LARGE_ARRAY.astype(">i4"), LARGE_ARRAY.astype(float), np.repeat(LARGE_ARRAY, 2)[::2]],
    [replace_element(LARGE_ARRAY, 70_000, 0)],
    [LARGE_ARRAY.reshape(100, -1), np.asfortranarray(LARGE_ARRAY.reshape(100, -1))],
    [LARGE_ARRAY + 2**60],
    [replace_element(LARGE_ARRAY + 2**60, 1, 2**60)],
    [np.zeros(20_000), -np.zeros(20_000)],
    [np.full(20_000, np.nan), -np.full(20_000, np.nan, "f4")],
    [DATETIME_ARRAY, DATETIME_ARRAY.astype("datetime64[ns]")],
    [pd.Series([1, 2]), pd.Series([1, 2], [0, 1], dtype="Int8"), pd.Series([1, 2], dtype="category")],
    [pd.Series([1, 2], [1, 0])],
    [pd.Series([2**60, None], dtype="Int64")],
    [pd.Series([2**60 + 1, None], dtype="Int64")],
    [pd.Series(["a", None]), pd.Series(["a", None], dtype=object)],
    [
        DATA_FRAME,
        DATA_FRAME.astype({"id": float}),
        DATA_FRAME.assign(at=DATA_FRAME["at"].dt.tz_convert("Asia/Tokyo")),
    ],
    [DATA_FRAME.rename(columns={"id": "key"})],
    [DATA_FRAME.assign(name=["a", "b"])],
    [DATA_FRAME.set_index(["id", "name"])],
    [pd.DataFrame([[1, 2]], columns=["a", "a"])],
]


@pytest.mark.parametrize("equal_values", EQUIVALENCE_CLASSES)
def test_equal_values_have_the_same_digest(equal_values):
    assert compute_digest(equal_values[0]) is not None
    digests = [compute_digest(value) for value in equal_values]
    assert digests == [compute_digest(equal_values[0])] * len(equal_values)


def test_different_values_have_different_digests():
    distinct_digests = len({compute_digest(equal_values[0]) for equal_values in EQUIVALENCE_CLASSES})
    assert distinct_digests == len(EQUIVALENCE_CLASSES)


@pytest.mark.parametrize(
    "value", [np.array([object()]), pd.Series([iter([1])]), np.broadcast_to(1.0, (10**6, 10**6))], ids=type
)
def test_opaque_or_heavily_broadcast_array_has_no_digest(value):
    assert compute_digest(value) is None


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.int64(5), "5"),
        (np.float32(5), "5"),
        (pd.Timestamp("2027-01-31 10:00+01:00"), "2027-01-31 09:00:00+00:00"),
    ],
)
def test_scalar_has_the_business_key_of_the_equal_python_value(value, expected):
    assert compute_call_identity({"id": value}, "id").business_key == expected
