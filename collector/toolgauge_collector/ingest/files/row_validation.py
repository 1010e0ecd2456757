"""Validating the rows of a tabular file (CSV, JSON or Parquet), and converting them to observations."""

import msgspec
import polars as pl

from toolgauge.event import UNVERSIONED
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.ingest import payloads
from toolgauge_collector.ingest.files import cell_parsers, format_1_rows
from toolgauge_collector.ingest.files.column_mapping import (
    COLUMN_ALIASES,
    LABEL_COLUMN_PREFIX,
    get_column_choices,
    get_column_type,
)
from toolgauge_collector.ingest.files.import_state import (
    MAX_REPORTED_PROBLEMS,
    FileImportState,
    UnrecognizedFileError,
)
from toolgauge_collector.ingest.files.row_identity import add_content_keys
from toolgauge_collector.schema.columns import CALL_COLUMNS, RUN_COLUMNS
from toolgauge_collector.schema.labels import encode_label_columns, encode_labels, merge_labels
from toolgauge_collector.schema.observations import (
    KIND_CALL,
    KIND_RUN_RECORD,
    OBSERVATION_SCHEMA,
    ORIGIN_FILE,
)
from toolgauge_collector.schema.sanitization import sanitize_observations
from toolgauge_collector.schema.series import map_distinct, nullify_unless

# The row hash multiplies floats by a million, and the product must fit in 64 bits.
_MAX_NUMBER = 1e12
_RUN_ONLY_COLUMNS = [
    column.name
    for column in RUN_COLUMNS
    if column.name not in ("duration_ms", *(call_column.name for call_column in CALL_COLUMNS))
]
_RUN_RECORD_COLUMNS = ["run_id", "service", "release", "environment", *_RUN_ONLY_COLUMNS]


class RowConverter:
    """Converts the batches of one tabular file to observations.

    Args:
        state: Provides the options, and receives invalid rows and notes.
        delimiter: The field delimiter of a CSV file, which is a hint for its decimal mark.
    """

    def __init__(self, state: FileImportState, delimiter: str | None = None) -> None:
        self._state = state
        self._locale_parser = cell_parsers.LocaleParser(state, delimiter)
        self._file_columns: set[str] = set()  # of all batches so far, since JSON rows may omit keys

    def convert_batch(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Convert the valid rows of `batch`, and record the others in the file's state.

        Args:
            batch: A `line` column with each row's position, and columns named by `resolve_column_name`.
                Cells are text, except that numbers and times may be typed.

        Returns:
            Sanitized observations with content keys, for `RowKeyAssigner`.

        Raises:
            UnrecognizedFileError: If the file has the required columns of neither calls nor runs.
            ToolgaugeError: If `result_status` is missing, or a number or date format is ambiguous.
        """
        rows, cell_problems = self._parse_columns(self._normalize_columns(batch))
        rows = rows.with_columns(
            pl.lit(None, OBSERVATION_SCHEMA[name]).alias(name)
            for name in (*_RUN_RECORD_COLUMNS, "tool_name", "result_status")
            if name not in rows.columns
        )
        is_call = pl.col("tool_name").is_not_null()
        is_run = (
            pl.col("run_id").is_not_null()
            & pl.col("result_status").is_null()
            & ("outcome" in self._file_columns)
        )
        required_column = "tool_name" if "tool_name" in self._file_columns else "run_id"
        rows = rows.with_columns(
            problem=pl.coalesce(
                *cell_problems,
                pl.when(is_call & pl.col("result_status").is_null()).then(pl.lit("result_status is missing")),
                pl.when(~is_call & ~is_run).then(pl.lit(f"{required_column} is missing")),
            ),
            kind=pl.when(is_call).then(pl.lit(KIND_CALL)).otherwise(pl.lit(KIND_RUN_RECORD)),
        )
        self._record_problems(rows.select("line", "problem").drop_nulls())
        rows = self._apply_defaults(_extract_run_records(rows.filter(pl.col("problem").is_null())))
        raw_rows = rows.with_columns(origin=pl.lit(ORIGIN_FILE)).drop("line", "problem")
        stored_rows = sanitize_observations(
            raw_rows.drop(pl.selectors.starts_with(format_1_rows.COLUMN_PREFIX))
        )
        return add_content_keys(stored_rows, raw_rows)

    def _record_problems(self, problems: pl.DataFrame) -> None:
        reported = problems.head(MAX_REPORTED_PROBLEMS)
        for line_number, reason in reported.iter_rows():
            self._state.record_bad_row(line_number, reason)
        self._state.bad_row_count += problems.height - reported.height

    def _normalize_columns(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Resolve aliases, check for the required columns, strip whitespace and drop empty rows."""
        self._file_columns |= set(batch.columns)
        for alias, name in COLUMN_ALIASES.items():
            if alias in batch.columns:
                batch = batch.drop(alias) if name in self._file_columns else batch.rename({alias: name})
        self._file_columns |= {
            name
            for alias, name in COLUMN_ALIASES.items()
            if alias in self._file_columns and name in batch.columns
        }
        if "tool_name" not in self._file_columns:
            if not {"run_id", "outcome"} <= self._file_columns:
                raise UnrecognizedFileError(
                    f"{self._state.name} holds neither calls, which need tool_name and result_status, "
                    "nor runs, which need run_id and outcome."
                )
            batch = batch.drop("result_status", strict=False)
        elif "result_status" not in self._file_columns:
            raise ToolgaugeError(f"{self._state.name} has a tool_name column but no result_status column.")
        stripped = pl.col(pl.String).str.strip_chars()
        batch = batch.drop("call_index", strict=False).with_columns(stripped.replace("", None))
        return batch.filter(pl.any_horizontal(pl.exclude("line").is_not_null()))

    def _parse_columns(self, batch: pl.DataFrame) -> tuple[pl.DataFrame, list[pl.Expr]]:
        """Return the typed rows, and for each column with invalid cells an expression for their errors."""
        columns: list[pl.Series] = []
        problems: list[pl.Expr] = []
        for cells in batch:
            if cells.null_count() == len(cells):
                columns.append(cells.cast(OBSERVATION_SCHEMA.get(cells.name, cells.dtype)))
                continue
            values, expectation = self._parse_column(cells, batch["line"])
            columns.append(values.alias(cells.name))
            if values.null_count() > cells.null_count():
                excerpt = pl.lit(cells.to_physical().cast(pl.String)).str.head(60)
                is_invalid = pl.lit(cells.is_not_null() & values.is_null())
                problems.append(
                    pl.when(is_invalid).then(
                        pl.lit(f'{cells.name} "') + excerpt + pl.lit(f'" is not {expectation}')
                    )
                )
        return _merge_equivalent_columns(pl.DataFrame(columns)), problems

    def _parse_column(self, cells: pl.Series, line_numbers: pl.Series) -> tuple[pl.Series, str]:
        """Return the values of `cells`, with NULL for invalid ones, and a description of a valid cell."""
        name, dtype = cells.name, get_column_type(cells.name)
        if choices := get_column_choices(name):
            return cell_parsers.parse_choices(cells, choices), f"one of {', '.join(choices)}"
        if dtype == pl.Boolean:
            return cell_parsers.parse_booleans(cells), "true or false"
        if dtype.is_integer():
            numbers = self._parse_numbers(cells, line_numbers)
            integers = nullify_unless(numbers, numbers == numbers.round()).cast(dtype, strict=False)
            return integers, "a whole number, zero or more"
        if dtype.is_float():
            unit = " of milliseconds" if name.endswith("_ms") else ""
            return self._parse_numbers(cells, line_numbers), f"a number{unit}, zero or more"
        if dtype == pl.Datetime:
            return self._parse_times(cells, line_numbers), "a time such as 2027-01-31T09:30:00Z"
        if name == "labels":
            return map_distinct(cells, _parse_labels), "a JSON object"
        if name == "step_id":  # pandas writes an integer column with missing values as 1.0, 2.0.
            return cells.str.replace(r"^(\d+)\.0$", "${1}"), "text"
        return cells.str.to_lowercase() if name in ("trace_id", "span_id") else cells, "text"

    def _parse_numbers(self, cells: pl.Series, line_numbers: pl.Series) -> pl.Series:
        is_text = cells.dtype == pl.String
        numbers = (
            self._locale_parser.parse_numbers(cells, line_numbers) if is_text else cells.cast(pl.Float64)
        )
        return nullify_unless(numbers, numbers.is_between(0, _MAX_NUMBER))

    def _parse_times(self, cells: pl.Series, line_numbers: pl.Series) -> pl.Series:
        if cells.dtype == pl.String:
            return self._locale_parser.parse_times(cells, line_numbers)
        return cell_parsers.nullify_out_of_range_times(cells)

    def _apply_defaults(self, rows: pl.DataFrame) -> pl.DataFrame:
        options = self._state.options
        for name, default in (("release", options.release), ("service", options.service)):
            if default is not None and (rows[name] != default).any():
                self._state.notes.add(f"Rows that name their own {name} kept it.")
        return rows.with_columns(
            pl.col("release").replace(UNVERSIONED, None).fill_null(pl.lit(options.release, pl.String)),
            pl.col("service").fill_null(pl.lit(options.service, pl.String)),
        )


def _parse_labels(text: str) -> str | None:
    try:
        return encode_labels(msgspec.json.decode(text, type=dict[str, object])) or "{}"
    except (msgspec.DecodeError, RecursionError):
        return None


def _merge_equivalent_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Merge `arguments` into `input_digest`, `duration_ms` into `latency_ms` and `label.*` into `labels`."""
    if "arguments" in rows.columns:
        rows = _add_input_digests(rows)
    if "duration_ms" in rows.columns:
        names = (name for name in ("latency_ms", "duration_ms") if name in rows.columns)
        rows = rows.with_columns(latency_ms=pl.coalesce(names)).drop("duration_ms")
    label_columns = {
        column.name.removeprefix(LABEL_COLUMN_PREFIX): column
        for column in rows
        if column.name.startswith(LABEL_COLUMN_PREFIX)
    }
    layers = [pl.col("labels")] if "labels" in rows.columns else []
    if label_columns:
        layers.append(pl.lit(encode_label_columns(label_columns)))
    if layers:
        rows = rows.with_columns(labels=merge_labels(*layers)).drop(
            column.name for column in label_columns.values()
        )
    return rows


def _add_input_digests(rows: pl.DataFrame) -> pl.DataFrame:
    """Digest `arguments` in the rows that have no `input_digest`."""
    nulls = pl.Series(dtype=pl.String).clear(rows.height)
    format_1_name = format_1_rows.COLUMN_PREFIX + "input_digest"
    digests, format_1_digests, run_ids = (
        rows.get_column(name, default=nulls) for name in ("input_digest", format_1_name, "run_id")
    )
    arguments = rows["arguments"].cast(pl.String).set(digests.is_not_null(), None)
    return rows.with_columns(
        digests.fill_null(payloads.digest_argument_column(arguments, run_ids)[0]).alias("input_digest"),
        format_1_digests.fill_null(format_1_rows.digest_arguments(arguments)).alias(format_1_name),
    )


def _extract_run_records(rows: pl.DataFrame) -> pl.DataFrame:
    """Move the run columns of call rows, such as `task_id` and `outcome`, to run records of their own."""
    run_values = pl.col(_RUN_ONLY_COLUMNS)
    is_call = pl.col("kind") == KIND_CALL
    records = rows.filter(
        is_call, pl.col("run_id").is_not_null(), pl.any_horizontal(run_values.is_not_null())
    )
    rows = rows.with_columns(pl.when(~is_call).then(run_values))
    if records.is_empty():
        return rows
    records = records.unique(_RUN_RECORD_COLUMNS, keep="last").select(
        "line", *_RUN_RECORD_COLUMNS, kind=pl.lit(KIND_RUN_RECORD)
    )
    return pl.concat([rows, records], how="diagonal").sort("line", maintain_order=True)
