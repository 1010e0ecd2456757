"""Operations on a `Connection` that take several steps: import, export and status."""
