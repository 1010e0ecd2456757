"""Runs jobs on a snapshot of the store, one slice at a time, and caches and merges their summaries."""
