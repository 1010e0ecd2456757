"""Printing data frames as a table, JSON, CSV or Markdown."""

import csv
import io
import json

import duckdb
import polars as pl
import pytest
from rich.cells import cell_len

from toolgauge_cli.output.tables import format_text_table, print_frame

FORMATS = ["table", "json", "csv", "markdown"]
EXPECTED_JSON_BY_SQL_LITERAL = {
    "map{'a': 'b'}": {"a": "b"},
    "map{1: 'nan'::double}": {"1": None},
    "map{[1]: 2}": {"[1]": 2},
    "[map{'a': 'x'::blob}]": [{"a": "78"}],
    "NULL::map(varchar, varchar)": None,
    "1.5::decimal(10, 2)": 1.5,
    "12345678901234567890123::hugeint": 12345678901234567890123,
    "'nan'::double": None,
    "'-inf'::double": None,
    "'\\xFF'::blob": "ff",
    "[1, 2]::int[2]": [1, 2],
    "{'n': 1.25::decimal(4, 2)}": {"n": 1.25},
    "NULL::struct(n int)": None,
    "date '2027-01-02'": "2027-01-02",
    "time '10:30'": "10:30:00",
    "'infinity'::timestamp": None,
    "'-infinity'::date": None,
    "'a'::enum('a')": "a",
    "true": True,
    "NULL": None,
}


@pytest.fixture
def capture_frame(capsys):
    def print_and_capture(frame, output_format):
        print_frame(frame, output_format)
        return capsys.readouterr().out

    return print_and_capture


def build_frame_of_all_types():
    return (
        duckdb.connect()
        .sql(
            "SELECT "
            + ", ".join(f"{sql} AS c{index}" for index, sql in enumerate(EXPECTED_JSON_BY_SQL_LITERAL))
        )
        .pl()
    )


def test_json_output_is_strict_for_all_column_types(capture_frame):
    (row,) = json.loads(capture_frame(build_frame_of_all_types(), "json"), parse_constant=pytest.fail)
    assert list(row.values()) == list(EXPECTED_JSON_BY_SQL_LITERAL.values())


@pytest.mark.parametrize(("output_format", "header_line_count"), [("table", 2), ("csv", 1), ("markdown", 2)])
@pytest.mark.parametrize("row_count", [0, 1])
def test_text_formats_print_one_line_per_row_for_all_column_types(
    capture_frame, output_format, header_line_count, row_count
):
    frame = build_frame_of_all_types().with_columns(wait=pl.duration(seconds=5)).head(row_count)
    assert len(capture_frame(frame, output_format).splitlines()) == header_line_count + row_count


@pytest.mark.parametrize("output_format", FORMATS)
def test_timestamps_include_utc_offset(capture_frame, output_format):
    frame = pl.select(at=pl.datetime(2027, 1, 2, 3, 4, 5, time_zone="UTC"))
    assert "2027-01-02T03:04:05+00:00" in capture_frame(frame, output_format)


@pytest.mark.parametrize("output_format", FORMATS)
def test_column_names_are_not_treated_as_patterns(capture_frame, output_format):
    frame = pl.DataFrame({"*": [11], "^a.*$": [22], "ab": [33]})
    output = capture_frame(frame, output_format)
    assert [output.count(value) for value in ("11", "22", "33")] == [1, 1, 1]


def test_table_escapes_control_characters_and_ignores_markup(capture_frame):
    output = capture_frame(pl.DataFrame({"na\x1bme": ["\x1b[31m[bold]a\nb\x00\u202e"]}), "table")
    assert output.splitlines()[::2] == ["na\\x1bme", "\\x1b[31m[bold]a\\nb\\x00\\u202e"]


def test_markdown_escapes_markup_in_cells(capture_frame):
    cells = ["a|b", "<img>", "[x](y)", "_a_ get_user", "@team", "http://a.example", "`*`"]
    assert capture_frame(pl.DataFrame({"name": cells}), "markdown").splitlines()[2:] == [
        r"| a\|b |",
        r"| \<img\> |",
        r"| \[x\](y) |",
        r"| \_a\_ get_user |",
        r"| @&#8203;team |",
        r"| http\://a.example |",
        r"| \`\*\` |",
    ]


def test_csv_escapes_formulas_and_keeps_negative_numbers(capture_frame):
    output = capture_frame(pl.DataFrame({"name": ["=1+1"], "change": [-0.5]}), "csv")
    (row,) = csv.DictReader(io.StringIO(output))
    assert not row["name"].startswith("=")
    assert row["name"].endswith("=1+1")
    assert row["change"] == "-0.5"


def test_piped_table_is_not_truncated(capture_frame):
    output = capture_frame(pl.DataFrame({"text": ["x" * 500] * 300}), "table")
    assert output.count("x" * 500) == 300


def test_table_aligns_and_truncates_double_width_characters():
    cells = pl.DataFrame({"tool": ["查询订单" * 20, "ab"], "calls": ["1", "200"]})
    lines = format_text_table(cells, frozenset({"calls"}), max_cell_width=21).splitlines()
    assert {cell_len(line) for line in lines} == {28}
    assert "…" in lines[2]
