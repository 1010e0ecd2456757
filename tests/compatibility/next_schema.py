"""The toolgauge command as it would be with one more column, `zone`, and the migration that adds it.

The first argument injects a failure into the migration: none, error, kill_midway or kill_after_commit.
"""

import os
import signal
import sys

from toolgauge_collector.schema import columns, migrations

failure = sys.argv.pop(1)


class FaultyMigrations(dict):
    def __getitem__(self, schema_version):
        if failure == "kill_midway" and schema_version == max(self):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().__getitem__(schema_version)


def add_column():
    columns.CALL_COLUMNS += (columns.Column("zone", "VARCHAR", "The availability zone."),)
    columns.TABLES |= dict.fromkeys(["tool_calls", "tool_pauses"], columns.CALL_COLUMNS)
    statements = [f"ALTER TABLE internal.{table} ADD COLUMN zone VARCHAR" for table in ("calls", "pauses")]
    # As for a derived column, which the resolver must compute for the stored rows.
    statements.append("INSERT INTO internal.unresolved SELECT pack, last_id FROM internal.packs")
    statements.append("SELECT error('simulated failure')" if failure == "error" else "SELECT 1")
    migrations.MIGRATIONS = FaultyMigrations(
        migrations.MIGRATIONS | dict(enumerate(statements, migrations.SCHEMA_VERSION + 1))
    )
    migrations.SCHEMA_VERSION = max(migrations.MIGRATIONS)


def run_command():
    from toolgauge_cli.main import main
    from toolgauge_collector.storage.local_store import LocalStore

    if failure == "kill_after_commit":  # The migration is then only in the write-ahead log.
        LocalStore.resolve_backlog = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    main()


add_column()
run_command()
