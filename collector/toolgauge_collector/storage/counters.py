"""Counters of the data that the collector received, ignored and rejected."""

import threading
from datetime import UTC, datetime

import polars as pl

from toolgauge_collector.storage.sql import Cursor, open_transaction, run_query

_MAX_DESCRIPTIONS = 200  # Some contain names that the sender chooses, so their number must be bounded.


class IngestCounters:
    """Accumulates counts in memory and saves them periodically, so counting never delays a response."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # (disposition, description) -> (count, time of the last increment)
        self._unsaved_counts: dict[tuple[str, str], tuple[int, datetime]] = {}
        self._descriptions: set[str] = set()

    def increment(self, disposition: str, description: str, count: int = 1) -> None:
        """Add `count` to a counter. `disposition` is `received`, `ignored` or `rejected`."""
        if not count:
            return
        with self._lock:
            if description not in self._descriptions and len(self._descriptions) >= _MAX_DESCRIPTIONS:
                description = "other"
            self._descriptions.add(description)
            previous_count, _ = self._unsaved_counts.get((disposition, description), (0, None))
            self._unsaved_counts[disposition, description] = (previous_count + count, datetime.now(UTC))

    def save(self, database: Cursor) -> None:
        """Add the unsaved counts to the table `counters`. If that fails, they stay in memory."""
        with self._lock:
            counts_to_save = dict(self._unsaved_counts)
        if not counts_to_save:
            return
        rows = [(*key, *count_and_time) for key, count_and_time in counts_to_save.items()]
        with open_transaction(database) as cursor:
            run_query(
                cursor,
                """INSERT INTO internal.counters FROM unsaved
                ON CONFLICT DO UPDATE SET count = count + excluded.count, last_at = excluded.last_at""",
                unsaved=pl.DataFrame(rows, schema=["fate", "what", "count", "last_at"], orient="row"),
            )
        with self._lock:
            for key, (saved_count, _) in counts_to_save.items():
                count, last_at = self._unsaved_counts.pop(key)
                if count > saved_count:
                    self._unsaved_counts[key] = (count - saved_count, last_at)
