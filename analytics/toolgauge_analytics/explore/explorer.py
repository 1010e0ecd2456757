"""`Explorer`, which applies one set of filters to every drill-down query and caches the results."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar, Unpack

import polars as pl

from toolgauge_analytics.api import Data
from toolgauge_analytics.engine.queries import ReadableSnapshot, read_slice_versions
from toolgauge_analytics.engine.scope import Filters, Scope
from toolgauge_analytics.explore import (
    filter_options,
    metric_history,
    run_detail,
    run_search,
    side_effects,
    tool_profile,
)
from toolgauge_analytics.explore.snapshot_reader import SnapshotReader
from toolgauge_analytics.results.attribution import Attribution
from toolgauge_analytics.results.comparison import Comparison

T = TypeVar("T")


class Explorer:
    """Runs the dashboard's queries. Results are shared through a cache, so do not modify them in place.

    Every method raises `UnavailableError` if the database or its collector cannot be reached.

    Args:
        data: The data to query.
        **filters: The filters to apply. An age in `since` or `until` is resolved once, here.

    Raises:
        ToolgaugeError: `since` or `until` is invalid.
    """

    def __init__(self, data: Data, **filters: Unpack[Filters]) -> None:
        self.data = data
        self._scope = scope = Scope.from_filters(filters)
        self._filters: Filters = {**filters, "since": scope.since, "until": scope.until}

    def get_slice_versions(self) -> tuple[str, ...]:
        """Return a value for each slice, oldest first, that changes whenever its calls or runs do."""
        return tuple(self.data.connection.run_on_snapshot(read_slice_versions).values())

    def list_origins(self, preferred_releases: Sequence[str] = ()) -> pl.DataFrame:
        """List the combinations of service and environment.

        Args:
            preferred_releases: Origins that have more of these releases come first, and then larger ones.

        Returns:
            The columns `service` and `environment`, with "" in place of null.
        """
        return self._run_cached(filter_options.list_origins, tuple(preferred_releases))

    def list_releases(self) -> list[str]:
        """Return the releases that ran within the time range, oldest first."""
        return self._run_cached(filter_options.list_releases_in_scope)

    def list_labels(self) -> list[tuple[str, str]]:
        """Return the most frequent (name, value) pairs of labels in recent calls, sorted."""
        return self._run_cached(filter_options.list_labels)

    def list_tools(self) -> list[str]:
        """Return the tools of the selected service and environment, most called first."""
        return self._run_cached(filter_options.list_tools)

    def compute_comparison(
        self, baseline: str, candidate: str, *, by: str = "release", tool: str | None = None
    ) -> Comparison:
        """Return `Data.compare` with the filters applied. It has the same parameters and exceptions."""
        return self.data.compare(baseline, candidate, by=by, tool=tool, **self._filters)

    def compute_attribution(self, release: str) -> Attribution:
        """Return `Data.attribution` with the filters applied. It has the same parameter and exceptions."""
        return self.data.attribution(release, **self._filters)

    def compute_metric_history(self, releases: Sequence[str], metric: str) -> pl.DataFrame:
        """Compute one metric for every tool in each release.

        Args:
            releases: The releases to include. There must be at least one.
            metric: The name of a tool-level metric.

        Returns:
            The columns `release`, `tool_name`, `calls`, `value` and `severity`, most called tool first.
            `severity` runs from 0 (best) to 1 (worst), on a separate scale for each tool.
        """
        return self._run_cached(metric_history.compute_metric_history, tuple(releases), metric)

    def compute_tool_profile(self, tool: str, by: str = "release") -> tool_profile.ToolProfile:
        """Compute one tool's metrics and distributions.

        Args:
            tool: The tool's name.
            by: The column to group by: "release" or "tool_version".

        Returns:
            The profile. Its frames are empty if no call matches.

        Raises:
            ToolgaugeError: `by` is invalid.
        """
        return self._run_cached(tool_profile.compute_tool_profile, tool, by)

    def find_runs(self, query: run_search.RunQuery) -> run_search.RunSearchResult:
        """Search for runs.

        Args:
            query: The conditions, in addition to the filters.

        Returns:
            The first `query.limit` matching runs, and the number of all matches.

        Raises:
            ToolgaugeError: `query.kind` or `query.outcome` is invalid.
        """
        return self._run_cached(run_search.find_runs, query)

    def get_run_details(
        self, run_id: str | None = None, release: str | None = None, *, run_key: int | None = None
    ) -> list[run_detail.RunDetail]:
        """Look up runs with their calls. The time and label filters do not apply.

        Args:
            run_id: The id to look up. Runs of different releases, services or environments can share one.
            release: The release to look in, or None for all.
            run_key: The internal key to look up instead, for calls that are outside any run.

        Returns:
            The matching runs, newest first: those of the selected service and environment, if there are any.
        """
        return self.data.connection.run_on_snapshot(
            lambda snapshot: run_detail.get_run_details(
                SnapshotReader(snapshot), self._scope, run_id, release, run_key
            )
        )

    def compute_side_effects(self, release: str | None = None) -> side_effects.SideEffectSummary:
        """Return the summary of the writes in `release`, or in all releases if it is None."""
        return self._run_cached(side_effects.compute_side_effects, release)

    def list_duplicates(self, release: str | None = None) -> pl.DataFrame:
        """Return `Data.duplicates` with the filters applied. It is for downloads, so it has no row limit."""
        return self.data.duplicates(release, **self._filters)

    def _run_cached(self, query: Callable[..., T], *args: Hashable) -> T:
        """Return `query(reader, scope, *args)`, which is cached until the data changes."""

        def run_query(snapshot: ReadableSnapshot) -> T:
            reader = SnapshotReader(snapshot)
            cache_key = (query, self._scope, *args)
            return reader.executor.get_or_compute(cache_key, lambda: query(reader, self._scope, *args))

        return self.data.connection.run_on_snapshot(run_query)
