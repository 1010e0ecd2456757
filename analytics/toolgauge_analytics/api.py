"""The Python API: every report, from a database file, a running collector or a shared directory."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import TypeVar, Unpack

import polars as pl

from toolgauge_analytics.engine.executor import JobExecutor
from toolgauge_analytics.engine.queries import ReadableSnapshot
from toolgauge_analytics.engine.scope import Filters, Scope, validate_dimension
from toolgauge_analytics.reports.attribution import compute_attribution, compute_blame_by_run
from toolgauge_analytics.reports.comparison.compare import COMPARABLE_DIMENSIONS, compute_comparison
from toolgauge_analytics.reports.comparison.limits import MetricLimit
from toolgauge_analytics.reports.comparison.margins import resolve_margins
from toolgauge_analytics.reports.comparison.statistics import ComparisonPair
from toolgauge_analytics.reports.metrics import compute_metrics, list_duplicates
from toolgauge_analytics.reports.releases import list_releases
from toolgauge_analytics.results.attribution import Attribution
from toolgauge_analytics.results.comparison import Comparison
from toolgauge_collector import Connection, ToolgaugeError

T = TypeVar("T")


class Data:
    """The reports on one store. Create it with `connect`.

    It keeps no file or socket open. Each report is computed from one consistent snapshot, and is cached until
    the data changes. Every method raises `ToolgaugeError` if the store can't be read.

    Attributes:
        connection: The collector's `Connection` to the store.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def sql(self, query: str, params: Mapping[str, object] | None = None) -> pl.DataFrame:
        """Run one read-only SQL statement.

        Args:
            query: A statement in DuckDB's dialect, with `$name` placeholders.
            params: The value of each placeholder, by name.

        Returns:
            The statement's result.

        Raises:
            ToolgaugeError: `query` is invalid, or is not a single read-only statement.
        """
        return self.connection.sql(query, params)

    def releases(self, *, service: str | None = None, environment: str | None = None) -> pl.DataFrame:
        """List the releases.

        Args:
            service: Only this service. "" selects the rows that name none.
            environment: Only this environment. "" selects the rows that name none.

        Returns:
            A row for each `service`, `environment` and `release`, oldest first, with `first_seen`,
            `last_seen`, `calls`, `runs`, `runs_with_outcome` and `failed_runs`.
        """
        scope = Scope.from_filters({"service": service, "environment": environment})
        return self._get_report(("releases", scope), lambda executor: list_releases(executor.catalog, scope))

    def metrics(
        self,
        release: str | None = None,
        *,
        by: str | Iterable[str] = ("release", "tool_name"),
        tool: str | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """Compute every tool-level metric for each group of calls.

        Args:
            release: Only this release.
            by: The dimensions to group by, as an iterable or a comma-separated string: any of `service`,
                `environment`, `release`, `model`, `tool_name`, `tool_version`, `side_effect` and
                `label.NAME`.
            tool: Only this tool.
            **filters: `service`, `environment`, `labels`, `since` and `until`. See `Filters`.

        Returns:
            A row for each group, with a column for each dimension and each metric. If several services or
            environments match and are not pooled, they are dimensions too. A metric with no data is null.

        Raises:
            ToolgaugeError: `by` or a filter is invalid, or the release, service or environment is unknown.
        """
        names = [name.strip() for name in by.split(",")] if isinstance(by, str) else by
        dimensions = tuple(dict.fromkeys(validate_dimension(name) for name in names))
        if not dimensions:
            raise ToolgaugeError(f"by must name at least one dimension, got {by!r}.")
        scope = _build_scope(filters, release, tool)
        return self._get_report(
            ("metrics", dimensions, scope), lambda executor: compute_metrics(executor, scope, dimensions)
        )

    def compare(
        self,
        baseline: str,
        candidate: str,
        *,
        by: str = "release",
        tool: str | None = None,
        release: str | None = None,
        margins: Mapping[str, float] | None = None,
        require: str | Iterable[str] = (),
        all_time: bool = False,
        **filters: Unpack[Filters],
    ) -> Comparison:
        """Test whether the candidate is worse than the baseline, for each tool and metric.

        Args:
            baseline: The value of `by` to compare against.
            candidate: The value of `by` to evaluate.
            by: `release`, `tool_version`, `model`, `service`, `environment` or `label.NAME`.
            tool: Only this tool. With `by="tool_version"` it is required if several tools have both versions.
            release: Only this release. It requires another `by` than `release`.
            margins: The smallest change that matters, by metric name, instead of the metric's default.
            require: One or more limits on the candidate, such as `"refund:tool_success_rate>=0.99"`.
            all_time: Compare all calls. By default a canary is compared over the time that both sides served.
            **filters: `service`, `environment`, `labels`, `since` and `until`. See `Filters`.

        Returns:
            The verdict, with the rows and findings that support it.

        Raises:
            ToolgaugeError: An argument is invalid or names an unknown value, a side has no data, or the
                service, environment or tool is ambiguous.
        """
        if release is not None and validate_dimension(by, COMPARABLE_DIMENSIONS) == "release":
            raise ToolgaugeError(
                f"--release {release!r} filters a comparison of another dimension, so it needs --by."
            )
        sides, scope = ComparisonPair(baseline, candidate), _build_scope(filters, release)
        limits = tuple(map(MetricLimit.parse, [require] if isinstance(require, str) else require))
        by, all_margins = validate_dimension(by, COMPARABLE_DIMENSIONS), resolve_margins(margins)
        return self._get_report(
            ("compare", sides, scope, by, tool, *all_margins.items(), limits, all_time),
            lambda executor: compute_comparison(
                executor,
                sides,
                scope,
                by=by,
                tool_name=tool,
                margins=all_margins,
                limits=limits,
                all_time=all_time,
            ),
        )

    def attribution(self, release: str, **filters: Unpack[Filters]) -> Attribution:
        """Attribute a release's failed runs to tools and causes.

        Args:
            release: The release to analyze.
            **filters: `service`, `environment`, `labels`, `since` and `until`. See `Filters`.

        Returns:
            The blame of each tool and cause, and the failed runs that fixing it would save.

        Raises:
            ToolgaugeError: A filter is invalid, the release is unknown, or it ran in several services or
                environments and the filters neither select one nor pool them.
        """
        scope = Scope.from_filters(filters)
        return self._get_report(
            ("attribution", release, scope), lambda executor: compute_attribution(executor, release, scope)
        )

    def blame(self, release: str, *, run_id: str | None = None, **filters: Unpack[Filters]) -> pl.DataFrame:
        """Divide each failed run of a release among its unrecovered failures.

        Args:
            release: The release to analyze.
            run_id: Only this run. The blame model is still fitted to all the runs that match the filters.
            **filters: `service`, `environment`, `labels`, `since` and `until`. See `Filters`.

        Returns:
            For each failed run, a row for each `tool_name` and `cause` with an unrecovered failure, and one
            with the cause "unexplained". Their `share` sums to 1. `likeliest_call` marks the call with the
            largest share.

        Raises:
            ToolgaugeError: As for `attribution`.
        """
        scope = Scope.from_filters(filters)
        return self._get_report(
            ("blame", release, scope, run_id),
            lambda executor: compute_blame_by_run(executor, release, scope, run_id),
        )

    def duplicates(
        self, release: str | None = None, *, tool: str | None = None, **filters: Unpack[Filters]
    ) -> pl.DataFrame:
        """List the writes that repeat an earlier write.

        Args:
            release: Only this release. The earlier write may be in any release.
            tool: Only this tool.
            **filters: `service`, `environment`, `labels`, `since` and `until`. See `Filters`.

        Returns:
            A row for each such write, oldest first. `kind` is "duplicate" if both writes succeeded, or
            "suspected" if the earlier one timed out. `earlier_run_id` and `earlier_started_at` locate the
            earlier write. `labels` is JSON text.

        Raises:
            ToolgaugeError: A filter is invalid, or the release, service or environment is unknown.
        """
        scope = _build_scope(filters, release, tool)
        return self._get_report(("duplicates", scope), lambda executor: list_duplicates(executor, scope))

    def _get_report(self, cache_key: Hashable, compute: Callable[[JobExecutor], T]) -> T:
        def read_report(snapshot: ReadableSnapshot) -> T:
            executor = JobExecutor(snapshot)
            return executor.get_or_compute(cache_key, lambda: compute(executor))

        return _copy_report(self.connection.run_on_snapshot(read_report))


def connect(
    db: str | os.PathLike[str] | None = None, *, token: str | None = None, scheduler: str | None = None
) -> Data:
    """Create a client for the reports on one store. It works whether or not a collector is running.

    Args:
        db: The path of a database file, the URL of a collector, or the path of a shared directory that
            collectors export to. The default is `$TOOLGAUGE_DB`, or else `./toolgauge.duckdb`.
        token: The bearer token for a collector that requires one. The default is `$TOOLGAUGE_TOKEN`.
        scheduler: The address of a Dask scheduler whose workers compute the reports. It requires a shared
            directory.

    Returns:
        An object with a method for each report. The store is first opened when one of them is called, so an
        invalid `db`, `token` or `scheduler` raises `ToolgaugeError` then.
    """
    return Data(Connection(db or os.environ.get("TOOLGAUGE_DB") or "toolgauge.duckdb", token, scheduler))


def _copy_report(report: T) -> T:
    """Return a shallow copy, so that changing its frame in place doesn't change the cached report."""
    if isinstance(report, Comparison | Attribution):
        return replace(report, rows=report.rows.clone())
    return copy(report)


def _build_scope(filters: Filters, release: str | None, tool_name: str | None = None) -> Scope:
    scope = Scope.from_filters(filters)
    for dimension, value in (("release", release), ("tool_name", tool_name)):
        if value is not None:
            scope = scope.restrict(dimension, value)
    return scope
