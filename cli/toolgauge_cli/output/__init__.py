"""Formats results for standard output. These modules load polars, so commands import them lazily."""
