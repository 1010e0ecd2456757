"""Header detection and escaping in CSV files."""

import pytest

from tests.support.file_imports import SUCCESSFUL_CALL, import_content, import_rows
from tests.support.otlp_spans import read_tables
from toolgauge_collector import import_files
from toolgauge_collector.client.connection import Connection
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.operations.export import export_data


def test_unclosed_quote_in_header_is_reported(db):
    with pytest.raises(ToolgaugeError, match="line 1: a quoted value is not closed"):
        import_content(db, 'tool_name,result_status,"note\na,success,1\n')


def test_title_row_with_column_names_is_not_the_header(db):
    import_content(db, "Service,shop,Release,1.4\ntool_name,result_status\na,success\n")
    assert Connection(db).sql("SELECT tool_name FROM tool_calls").item() == "a"


def test_text_that_equals_a_null_literal_survives_export_and_import(db, tmp_path):
    import_rows(
        db, SUCCESSFUL_CALL | {"run_id": "None", "business_key": "N/A", "reason": "'null", "step_id": "\\N"}
    )
    original, copy = Connection(db), Connection(tmp_path / "copy.duckdb")
    export_data(original, tmp_path / "out", "csv")
    import_files(copy, [tmp_path / "out"])
    assert read_tables(copy) == read_tables(original)
