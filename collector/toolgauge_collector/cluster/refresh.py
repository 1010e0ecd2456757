"""Updating the resolved slices of a shared directory after its collectors have exported new parts."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from toolgauge.event import SIDE_EFFECTS
from toolgauge_collector.cluster import manifest
from toolgauge_collector.cluster.manifest import (
    ExportManifest,
    NumberedParts,
    ResolvedManifest,
    ResolvedSlice,
)
from toolgauge_collector.cluster.part_resolver import PartResolver
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.storage.ddl import RESOLVED_TABLES

# The built-in `map`, or that of an executor.
MapFunction = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]

_PARTS_PER_LINK_TASK = 16


def refresh_slices(shared_directory: Path, map_tasks: MapFunction) -> list[ResolvedSlice]:
    """Resolve the parts whose inputs have changed, and return all the current slices.

    Concurrent readers need no lock, because each publishes a complete and consistent manifest.
    """
    resolved_directory = shared_directory / manifest.RESOLVED_DIRECTORY
    previous = manifest.read_manifest(resolved_directory, ResolvedManifest) or ResolvedManifest(
        {}, [], [], {}
    )
    exports = _read_export_manifests(shared_directory)
    parts = _assign_part_numbers(exports, previous.parts)
    resolver = PartResolver(
        shared_directory,
        manifest.PART_ROWS,
        files={number: f"{collector}/{part.file_name}" for number, (collector, part) in parts.items()},
        linked_parts={number: set() for number in parts},
        declared_tools=_merge_declared_tools(exports),
    )
    links = _find_links(resolver, parts, previous, map_tasks)
    for first_part, second_part in links:
        resolver.linked_parts[first_part].add(second_part)
        resolver.linked_parts[second_part].add(first_part)

    existing_files = {path.name for path in resolved_directory.glob("*.parquet")}
    slices = {
        previous_slice.number: previous_slice
        for previous_slice in previous.slices
        if previous_slice.version
        == resolver.compute_slice_version(previous_slice.number, previous_slice.source_parts)
        and _list_file_names([previous_slice]) <= existing_files
    }
    resolved_directory.mkdir(exist_ok=True)
    if stale_parts := sorted(parts.keys() - slices.keys()):
        slices |= {new_slice.number: new_slice for new_slice in map_tasks(resolver.resolve_part, stale_parts)}

    prune_counts = {export.database_id: export.prune_count for export in exports.values()}
    current = ResolvedManifest(parts, links, [slices[number] for number in sorted(slices)], prune_counts)
    cache_directory = resolved_directory / manifest.CACHE_DIRECTORY
    if previous.prune_counts.items() - prune_counts.items():
        shutil.rmtree(cache_directory, ignore_errors=True)  # It may contain pruned data.
    if current != previous:
        manifest.publish_manifest(
            resolved_directory, current, _list_file_names(current.slices), _list_file_names(previous.slices)
        )
    with suppress(OSError):  # A report would create it as private, and other users could not clear it.
        cache_directory.mkdir(exist_ok=True)
    return current.slices


def _read_export_manifests(shared_directory: Path) -> dict[str, ExportManifest]:
    """Return each collector's manifest, by the collector's name."""
    export_directories = manifest.list_export_directories(shared_directory)
    if not export_directories:
        raise ToolgaugeError(
            f"{shared_directory} is a directory that no collector has exported to. Name a database file, "
            "or fill it with `toolgauge export DIRECTORY --collector NAME`."
        )
    return {
        directory.name: export
        for directory in export_directories
        if (export := manifest.read_manifest(directory, ExportManifest))
    }


def _assign_part_numbers(exports: dict[str, ExportManifest], previous_parts: NumberedParts) -> NumberedParts:
    """Keep the number of each known block as its part grows, and number new parts in order of arrival."""
    previous_numbers = {
        (collector, part.block): number for number, (collector, part) in previous_parts.items()
    }
    unused_numbers = count(max(previous_parts, default=-1) + 1)
    exported_parts = [(collector, part) for collector, export in exports.items() for part in export.parts]
    parts = {}
    for collector, part in sorted(exported_parts, key=lambda entry: entry[1].first_received):
        number = previous_numbers.get((collector, part.block))
        parts[next(unused_numbers) if number is None else number] = (collector, part)
    return parts


def _merge_declared_tools(exports: dict[str, ExportManifest]) -> dict[str, str]:
    """Combine the declarations of all collectors. Where they conflict, the highest side-effect level wins."""
    declarations = [pair for export in exports.values() for pair in export.declared_tools.items()]
    return dict(sorted(declarations, key=lambda pair: (pair[0], SIDE_EFFECTS.index(pair[1]))))


def _find_links(
    resolver: PartResolver, parts: NumberedParts, previous: ResolvedManifest, map_tasks: MapFunction
) -> list[tuple[int, int]]:
    """Return the sorted pairs of linked parts, reusing the previous links between unchanged parts."""
    changed_parts = sorted(number for number in parts if parts[number] != previous.parts.get(number))
    unchanged_parts = parts.keys() - changed_parts
    links = {pair for pair in previous.links if unchanged_parts.issuperset(pair)}
    batches = [
        changed_parts[start : start + _PARTS_PER_LINK_TASK]
        for start in range(0, len(changed_parts), _PARTS_PER_LINK_TASK)
    ]
    links |= {(min(pair), max(pair)) for pairs in map_tasks(resolver.find_links, batches) for pair in pairs}
    return sorted(links)


def _list_file_names(slices: Iterable[ResolvedSlice]) -> set[str]:
    return {resolved_slice.get_file_name(table) for resolved_slice in slices for table in RESOLVED_TABLES}
