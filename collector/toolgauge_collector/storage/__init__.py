"""The DuckDB file: appending observations, materializing the resolved tables and running queries.

An observation is one normalized span or imported row. It is committed to the write buffer, moved into a pack
(a Parquet blob), and resolved with its related observations into calls and runs, which are grouped in slices.
`ddl` describes the tables.
"""
