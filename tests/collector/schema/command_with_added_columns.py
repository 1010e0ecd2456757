"""The toolgauge command with extra columns, each added as only a `Column` entry and a migration."""

from toolgauge_collector.schema import columns, migrations
from toolgauge_collector.schema.columns import Column

ADDED_CALL_COLUMNS = (
    Column("byte_count", "INTEGER", "The size of the result.", attribute="test.byte_count"),
    Column("cost", "DOUBLE", "The price of the call.", attribute="test.cost"),
    Column("queued_at", "TIMESTAMPTZ", "When the call was queued.", attribute="test.queued_at"),
    Column("tier", "VARCHAR", "The service tier.", choices=("free", "paid"), attribute="test.tier"),
)
ADDED_RUN_COLUMNS = (Column("token_count", "BIGINT", "The tokens used.", attribute="test.token_count"),)


def add_columns():
    columns.CALL_COLUMNS += ADDED_CALL_COLUMNS
    columns.RUN_COLUMNS += ADDED_RUN_COLUMNS
    columns.TABLES |= dict.fromkeys(["tool_calls", "tool_pauses"], columns.CALL_COLUMNS)
    columns.TABLES["runs"] = columns.RUN_COLUMNS
    columns_by_table = {"calls": ADDED_CALL_COLUMNS, "pauses": ADDED_CALL_COLUMNS, "runs": ADDED_RUN_COLUMNS}
    migrations.SCHEMA_VERSION += 1
    migrations.MIGRATIONS[migrations.SCHEMA_VERSION] = ";".join(
        f"ALTER TABLE internal.{table} ADD COLUMN {column.name} {column.type}"
        for table, added_columns in columns_by_table.items()
        for column in added_columns
    )


if __name__ == "__main__":
    add_columns()

    from toolgauge_cli.main import main  # Imported last, since modules read the columns at import time.

    main()
