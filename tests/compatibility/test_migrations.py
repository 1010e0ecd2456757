"""The migration mechanism, with the real migrations and with one that adds a column."""

import json
import os
import signal
import subprocess
import sys

import duckdb
import pytest

from tests.compatibility.helpers import read_matching_columns, run_next_schema
from tests.support.commands import TOOLGAUGE_COMMAND
from tests.support.otlp_spans import store_requests
from toolgauge_collector import Connection, ToolgaugeError, read_status
from toolgauge_collector.schema.migrations import MIGRATIONS
from toolgauge_collector.storage import lock_retry


def read_schema(path):
    with duckdb.connect(path, read_only=True) as database:
        return database.execute(
            """SELECT schema_name, table_name, column_name, data_type,
                      if(schema_name = 'main', column_index, NULL)
            FROM duckdb_columns() WHERE NOT internal ORDER BY ALL"""
        ).fetchall()


def query_next_schema(target, query):
    result = run_next_schema("sql", query, "--db", target, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_migrations_are_numbered_without_gaps():
    assert list(MIGRATIONS) == list(range(2, len(MIGRATIONS) + 2))


def test_migrated_database_has_the_schema_of_a_new_one(old_database, db):
    read_status(Connection(old_database))
    store_requests(db, [])
    assert read_schema(old_database) == read_schema(db)


def test_migrated_database_is_rejected_by_release_0_1_0(old_database):
    assert Connection(old_database).sql("SELECT version FROM internal.format").item() > 1


def test_added_column_is_null_in_old_rows_and_stored_in_new_ones(old_database, expected, tmp_path):
    (path := tmp_path / "new.csv").write_text("run_id,tool_name,status,zone\nf1,search,success,eu-1\n")
    result = run_next_schema("import", path, "--db", old_database, "--release", "1.0", "--service", "shop")
    assert result.returncode == 0, result.stderr
    assert query_next_schema(
        old_database, "SELECT zone, count(*) AS calls FROM tool_calls GROUP BY 1 ORDER BY 1"
    ) == [
        {"zone": "eu-1", "calls": 1},
        {"zone": None, "calls": len(expected["database"]["tool_calls"])},
    ]
    with pytest.raises(ToolgaugeError, match=r"has schema version \d+, .* Upgrade toolgauge"):
        read_status(Connection(old_database))


def test_shared_directory_mixes_parts_with_and_without_an_added_column(format_1, expected, db, tmp_path):
    # The run f1 is in an old part, so both are resolved together.
    (path := tmp_path / "new.csv").write_text("run_id,tool_name,status,zone\nf1,search,success,eu-1\n")
    assert run_next_schema("import", path, "--db", db).returncode == 0
    assert run_next_schema("export", format_1 / "shared", "--collector", "third", "--db", db).returncode == 0
    query = "SELECT count(zone) AS with_zone, count(*) AS calls FROM tool_calls"
    assert query_next_schema(format_1 / "shared", query) == [
        {"with_zone": 1, "calls": len(expected["shared"]["tool_calls"]) + 1}
    ]


@pytest.mark.parametrize(("failure", "exit_code"), [("kill_midway", -signal.SIGKILL), ("error", 2)])
def test_interrupted_migration_changes_nothing(old_database, expected, failure, exit_code):
    schema = read_schema(old_database)
    result = run_next_schema("status", "--db", old_database, failure=failure)
    assert result.returncode == exit_code, result.stderr
    assert read_schema(old_database) == schema
    assert read_matching_columns(old_database, expected["database"]) == expected["database"]


def test_committed_migration_survives_a_kill(format_1, expected):
    path = format_1 / "crashed" / "toolgauge.duckdb"
    assert run_next_schema("status", "--db", path, failure="kill_after_commit").returncode == -signal.SIGKILL
    assert ("main", "tool_calls", "zone") in [column[:3] for column in read_schema(path)]
    assert query_next_schema(path, "SELECT count(zone) AS with_zone, count(*) AS calls FROM tool_calls") == [
        {"with_zone": 0, "calls": len(expected["crashed"]["tool_calls"])}
    ]


def test_concurrent_commands_all_read_an_old_database(old_database, expected):
    command = [*TOOLGAUGE_COMMAND, "status", "--db", old_database, "--format", "json"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    call_counts = [json.loads(process.communicate()[0])["calls"] for process in processes]
    assert call_counts == [len(expected["database"]["tool_calls"])] * 3


def test_read_only_old_database_is_rejected_with_instructions(old_database):
    old_database.chmod(0o444)
    content = old_database.read_bytes()
    without_root_privileges = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    result = subprocess.run(
        [*without_root_privileges, *TOOLGAUGE_COMMAND, "status", "--db", old_database],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert (
        "older toolgauge" in result.stderr and "Run `toolgauge status` on it as a user who" in result.stderr
    )
    assert old_database.read_bytes() == content


def test_old_database_held_by_another_reader_is_rejected_with_instructions(old_database, monkeypatch):
    monkeypatch.setattr(lock_retry, "LOCK_TIMEOUT_SECONDS", 0)
    code = "import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code, old_database], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as reader:
        reader.stdout.readline()
        with pytest.raises(ToolgaugeError, match=r"older toolgauge.* Close the program that has it open"):
            read_status(Connection(old_database))
        reader.communicate(b"\n")
