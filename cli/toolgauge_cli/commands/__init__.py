"""The subcommands. Each module lists its commands in `COMMANDS` and imports no other command module.

A command's docstring is its `--help` text. Commands import polars, DuckDB and the analytics package inside
the function body, so that `--help` does not load them.
"""
