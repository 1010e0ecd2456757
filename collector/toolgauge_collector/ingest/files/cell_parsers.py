"""Parsing text cells to typed values. An invalid cell becomes NULL, and the caller reports it."""

import warnings
from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl
from dateutil import parser as date_parser

from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.ingest.files.import_state import FileImportState
from toolgauge_collector.schema.series import map_distinct, nullify_unless
from toolgauge_collector.time_parsing import default_to_utc

_TRUE_WORDS = ["true", "t", "yes", "y", "1", "1.0", "on", "wahr", "vrai", "verdadero", "ja", "oui"]
_FALSE_WORDS = ["false", "f", "no", "n", "0", "0.0", "off", "falsch", "faux", "falso", "nein", "non"]
_BOOLEANS = dict.fromkeys(_TRUE_WORDS, True) | dict.fromkeys(_FALSE_WORDS, False)
_CHOICE_SYNONYMS = {
    "success": ["ok", "succeeded", "successful", "pass", "passed", "true"],
    "error": ["failure", "failed", "fail", "false"],
    "failure": ["error", "failed", "fail", "false"],
    "timeout": ["timedout"],
    "cancelled": ["canceled"],
    "write_high": ["highwrite"],
    "write_low": ["lowwrite"],
}
# Captures the first number, the separator, the second number, the year and the time.
_NUMERIC_DATE_PATTERN = r"^(\d{1,2})([/.\-])(\d{1,2})[/.\-](\d{4}|\d\d)\b,?(.*)$"
_ISO_TIME_FORMATS = (
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M",
)


def parse_booleans(cells: pl.Series) -> pl.Series:
    """Return `cells` as booleans, accepting the words that spreadsheets write in several languages."""
    return cells.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)


def parse_choices(cells: pl.Series, choices: Sequence[str]) -> pl.Series:
    """Return the one of `choices` that each cell or its synonym names, ignoring case and separators."""
    choices_by_word = {
        word: choice
        for choice in choices
        for word in (choice.replace("_", ""), *_CHOICE_SYNONYMS.get(choice, ()))
    }
    if "failure" in choices:
        choices_by_word |= {word: "success" if is_true else "failure" for word, is_true in _BOOLEANS.items()}
    separator_removal = str.maketrans("", "", " _-")
    return map_distinct(cells, lambda cell: choices_by_word.get(cell.lower().translate(separator_removal)))


def nullify_out_of_range_times(times: pl.Series) -> pl.Series:
    """Return `times` with NULL for those outside the years 1900 to 2261."""
    min_time, max_time = (datetime(year, 1, 1, tzinfo=UTC) for year in (1900, 2262))
    return nullify_unless(times, times.is_between(min_time, max_time, closed="left"))


class LocaleParser:
    """Parses numbers and times, inferring one file's decimal mark and date order from unambiguous cells.

    Args:
        state: The file's state. Its options override the inference.
        delimiter: The field delimiter of a CSV file, or None for another format.
    """

    def __init__(self, state: FileImportState, delimiter: str | None = None) -> None:
        self._state = state
        self._delimiter = delimiter
        self._decimal_mark: str | None = state.options.decimal_mark
        self._date_order: str | None = state.options.date_order

    def parse_numbers(self, cells: pl.Series, line_numbers: pl.Series) -> pl.Series:
        """Return `cells` as floats. `line_numbers` has each cell's position, for errors.

        Raises:
            ToolgaugeError: If the decimal mark is ambiguous.
        """
        numbers = cells.cast(pl.Float64, strict=False)
        may_use_decimal_comma = self._delimiter not in (None, ",") or self._decimal_mark == ","
        if not may_use_decimal_comma and numbers.null_count() == cells.null_count():
            return numbers
        cells = cells.str.replace_all(r"(\d)[\s'’](\d{3})", "${1}${2}")
        if self._decimal_mark is None:
            self._infer_decimal_mark(cells, line_numbers)
        separator = r"\." if self._decimal_mark == "," else ","
        has_valid_groups = cells.str.contains(rf"^[1-9]\d{{0,2}}({separator}\d{{3}})+([^\d{separator}]\d*)?$")
        cells = cells.str.replace_all(separator, "").zip_with(has_valid_groups.fill_null(False), cells)
        # A cell that still has a thousands separator uses the other convention, so it must fail to parse.
        cells = cells.str.replace(separator, "?")
        return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)

    def parse_times(self, cells: pl.Series, line_numbers: pl.Series) -> pl.Series:
        """Return `cells` as UTC times. `line_numbers` has each cell's position, for errors.

        Raises:
            ToolgaugeError: If the order of day and month is ambiguous.
        """
        times = _parse_iso_times(cells)
        if times.null_count() > cells.null_count():
            times = times.fill_null(_parse_unix_times(cells))
        if times.null_count() > cells.null_count():
            cells = self._rewrite_dates_as_iso(cells, line_numbers)
            times = times.fill_null(_parse_iso_times(cells))
            unparsed = nullify_unless(cells, times.is_null())
            times = times.fill_null(_parse_iso_times(map_distinct(unparsed, _convert_free_form_time)))
        return nullify_out_of_range_times(times)

    def _infer_decimal_mark(self, cells: pl.Series, line_numbers: pl.Series) -> None:
        is_ambiguous = cells.str.contains(r"^[1-9]\d{0,2}[.,]\d{3}$")
        unambiguous = cells.filter(~is_ambiguous)
        marks = unambiguous.str.extract(r"^(?:\d*|[\d,]+\d{3}|[\d.]+\d{3})([.,])\d+(?:[eE].*)?$")
        marks = marks.filter(~unambiguous.str.contains(r"\..*\.|,.*,")).drop_nulls()
        if len(marks):
            self._decimal_mark = marks.mode().sort()[-1]
        elif is_ambiguous.any():
            default_mark = "," if self._delimiter == ";" else "."
            if set(cells.filter(is_ambiguous).str.extract(r"([.,])")) != {default_mark}:
                raise self._create_ambiguity_error(
                    cells,
                    line_numbers,
                    is_ambiguous,
                    "has a decimal mark or a thousands separator",
                    "--decimal-mark",
                )
            self._decimal_mark = default_mark

    def _rewrite_dates_as_iso(self, cells: pl.Series, line_numbers: pl.Series) -> pl.Series:
        first, separator, second, year, time = cells.str.extract_groups(_NUMERIC_DATE_PATTERN).struct.unnest()
        first, second = first.cast(pl.Int32), second.cast(pl.Int32)
        if self._date_order is None:
            if (first > 12).any() or (separator == ".").any():
                self._date_order = "dmy"
            elif (second > 12).any():
                self._date_order = "mdy"
            elif (first != second).any():
                raise self._create_ambiguity_error(
                    cells, line_numbers, first != second, "has the day or the month first", "--date-order"
                )
        day, month = (first, second) if self._date_order == "dmy" else (second, first)
        full_year = year.str.replace(r"^(\d\d)$", "20${1}")
        return (full_year + "-" + _pad_to_two_digits(month) + "-" + _pad_to_two_digits(day) + time).fill_null(
            cells
        )

    def _create_ambiguity_error(
        self,
        cells: pl.Series,
        line_numbers: pl.Series,
        is_ambiguous: pl.Series,
        interpretations: str,
        option: str,
    ) -> ToolgaugeError:
        cell = cells.filter(is_ambiguous)[0]
        reason = f"cannot determine whether {cells.name} {cell!r} {interpretations}. Specify {option}"
        return self._state.create_error(line_numbers.filter(is_ambiguous)[0], reason)


def _pad_to_two_digits(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.String).str.zfill(2)


def _parse_iso_times(cells: pl.Series) -> pl.Series:
    """Parse ISO 8601 times. A time without an offset is in UTC."""
    times = cells.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False)
    for time_format in _ISO_TIME_FORMATS:
        if times.null_count() > cells.null_count():
            times = times.fill_null(
                cells.str.to_datetime(time_format, time_unit="us", time_zone="UTC", strict=False)
            )
    return times


def _parse_unix_times(cells: pl.Series) -> pl.Series:
    """Parse Unix times in seconds to nanoseconds. From 1973 on, the magnitude determines the unit."""
    # 202701130930 is a date and time without separators, not a millisecond in 1976.
    number = pl.when(~cells.str.contains(r"^20\d{10}$")).then(cells.cast(pl.Float64, strict=False))
    microseconds = pl.coalesce(
        pl.when(number.is_between(1e8 * units_per_second, 1e10 * units_per_second)).then(
            number * (1e6 / units_per_second)
        )
        for units_per_second in (1, 1e3, 1e6, 1e9)
    )
    return pl.select(microseconds.round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))).to_series()


def _convert_free_form_time(cell: str) -> str | None:
    """Return `cell` in ISO 8601, if it has a complete date, a four-digit year and no ambiguous zone."""
    try:
        # If the result depends on the default, the date is incomplete.
        with warnings.catch_warnings(action="error"):
            time, time_with_other_default = (
                date_parser.parse(cell, default=default, tzinfos=_require_utc_offset)
                for default in (datetime(1, 1, 1), datetime(2, 2, 2))
            )
        if time != time_with_other_default or str(time.year) not in cell:
            return None
        # dateutil reads a month above 12 as a day, which would hide mixed date orders.
        if cell[4:5] == "-" and cell[5:7].isdigit() and int(cell[5:7]) != time.month:
            return None
        return default_to_utc(time).isoformat()
    except (ValueError, OverflowError, Warning):
        return None


def _require_utc_offset(zone_name: str | None, offset_seconds: int | None) -> int | None:
    if zone_name and offset_seconds is None:
        raise ValueError(f"the time zone abbreviation {zone_name!r} is ambiguous")
    return offset_seconds
