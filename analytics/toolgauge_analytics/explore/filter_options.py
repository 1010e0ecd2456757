"""Lists the values that the dashboard's filters offer. `Explorer` documents the results."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

import polars as pl

from toolgauge_analytics.engine.job import ScopedJob, Summary, count_rows
from toolgauge_analytics.engine.queries import count_label_sets
from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, Scope
from toolgauge_analytics.explore.snapshot_reader import SnapshotReader
from toolgauge_analytics.reports.releases import list_releases

_MAX_LABELS = 200
_MAX_VALUES_PER_LABEL = 30
_RECENT_SLICE_COUNT = 2


def list_origins(reader: SnapshotReader, scope: Scope, preferred_releases: tuple[str, ...]) -> pl.DataFrame:
    is_preferred = pl.col("release").is_in(pl.Series(preferred_releases, dtype=pl.String).implode())
    return (
        reader.executor.catalog.filter(scope.build_dimension_filter(ORIGIN_COLUMNS))
        .group_by(pl.col(ORIGIN_COLUMNS).fill_null(""))
        .agg(
            preferred_release_count=pl.col("release").filter(is_preferred).n_unique(),
            row_count=pl.sum("calls") + pl.sum("runs"),
        )
        .sort("preferred_release_count", "row_count", *ORIGIN_COLUMNS, descending=[True, True, False, False])
        .select(ORIGIN_COLUMNS)
    )


def list_releases_in_scope(reader: SnapshotReader, scope: Scope) -> list[str]:
    releases_in_scope = set(reader.filter_catalog(scope)["release"])
    ordered_releases = list_releases(reader.executor.catalog, scope)["release"].unique(maintain_order=True)
    return [release for release in ordered_releases if release in releases_in_scope]


def list_labels(reader: SnapshotReader, scope: Scope) -> list[tuple[str, str]]:
    catalog = reader.executor.catalog.filter(scope.build_dimension_filter(ORIGIN_COLUMNS))
    if catalog.is_empty():
        return []
    services, environments = (catalog[name].fill_null("").unique().to_list() for name in ORIGIN_COLUMNS)
    recent_slices = catalog["slice"].unique().top_k(_RECENT_SLICE_COUNT)
    label_sets = count_label_sets(reader.snapshot, recent_slices, services, environments)
    value_counts_by_name: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for labels_json, call_count in label_sets.iter_rows():
        for name, value in json.loads(labels_json).items():
            value_counts_by_name[name][value] += call_count
    return sorted(
        (name, value)
        for name, value_counts in value_counts_by_name.items()
        for value, _ in value_counts.most_common(_MAX_VALUES_PER_LABEL)
        if value
    )[:_MAX_LABELS]


@dataclass(frozen=True)
class _ToolCallCountJob(ScopedJob):
    @property
    def columns(self) -> set[str]:
        return {*ORIGIN_COLUMNS, "tool_name"}

    def __call__(self, calls: pl.DataFrame, runs: pl.DataFrame) -> Summary:
        selected_calls = calls.filter(self.scope.build_dimension_filter(ORIGIN_COLUMNS))
        return {"tools": selected_calls.group_by("tool_name").agg(count_rows("calls"))}


def list_tools(reader: SnapshotReader, scope: Scope) -> list[str]:
    origin_scope = Scope(tuple((name, values) for name, values in scope.where if name in ORIGIN_COLUMNS))
    call_counts = reader.executor.run_job(_ToolCallCountJob(origin_scope))["tools"]
    return call_counts.sort("calls", "tool_name", descending=[True, False])["tool_name"].to_list()
