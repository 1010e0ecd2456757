"""A database that toolgauge 0.1.0 wrote opens without data loss."""

import pytest

from tests.compatibility.helpers import read_matching_columns, send_requests
from tests.support.commands import CollectorProcess
from toolgauge_collector import Connection, export_data, import_files, read_status


def test_database_has_the_same_rows_and_counters(old_database, expected):
    assert read_matching_columns(old_database, expected["database"]) == expected["database"]
    counters = read_status(Connection(old_database)).counters.drop("last_at").rows()
    assert list(map(list, counters)) == expected["counters"]


def test_crashed_database_keeps_its_unresolved_spans(format_1, expected):
    assert len(expected["crashed"]["runs"]) == len(expected["database"]["runs"]) + 1
    assert (
        read_matching_columns(format_1 / "crashed" / "toolgauge.duckdb", expected["crashed"])
        == expected["crashed"]
    )


def test_late_spans_resolve_with_stored_ones(format_1, old_database, expected):
    expected_tables = expected["database_with_late_spans"]
    with CollectorProcess(old_database) as collector:
        send_requests(collector, format_1 / "requests" / "late")
        assert read_matching_columns(old_database, expected_tables) == expected_tables


def test_resent_spans_count_once(format_1, old_database, expected):
    # A duplicate may replace its original, and is redacted and digested by the current rules.
    derived_columns = {"error_message", "input_digest", "output_digest"}
    expected_tables = {
        name: [{key: value for key, value in row.items() if key not in derived_columns} for row in rows]
        for name, rows in expected["database"].items()
    }
    with CollectorProcess(old_database) as collector:
        send_requests(collector, format_1 / "requests" / "sent")
        assert read_matching_columns(old_database, expected_tables) == expected_tables


@pytest.mark.parametrize(
    "name", ["calls.csv", "runs.csv", "anonymous.jsonl", "chats.jsonl", "calls.parquet", "spans.pb"]
)
def test_imported_file_adds_nothing_when_imported_again(format_1, old_database, expected, name):
    report = import_files(Connection(old_database), [format_1 / "imports" / name], "1.0", "shop")
    assert (report.calls, report.runs, report.spans) == (0, 0, 0)
    assert report.already_stored > 0
    assert read_matching_columns(old_database, expected["database"]) == expected["database"]


def test_appended_file_adds_only_its_new_row(format_1, old_database):
    with (path := format_1 / "imports" / "anonymous.jsonl").open("a") as file:
        file.write('{"tool_name": "ping", "status": "success"}\n')
    assert import_files(Connection(old_database), [path], "1.0", "shop").calls == 1


def test_backup_of_migrated_database_has_the_same_rows(old_database, expected, tmp_path):
    export_data(Connection(old_database), tmp_path / "backup.duckdb")
    assert read_matching_columns(tmp_path / "backup.duckdb", expected["database"]) == expected["database"]


def test_old_backup_imports_without_being_changed(old_database, expected, db):
    content = old_database.read_bytes()
    assert import_files(Connection(db), [old_database]).calls >= len(expected["database"]["tool_calls"])
    assert read_status(Connection(db)).calls == len(expected["database"]["tool_calls"])
    assert old_database.read_bytes() == content


def test_migration_makes_the_database_private(old_database):
    old_database.chmod(0o644)
    read_status(Connection(old_database))
    assert old_database.stat().st_mode & 0o777 == 0o600
