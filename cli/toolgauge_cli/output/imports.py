"""The progress bar and the summary line of `toolgauge import`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from toolgauge_collector.operations.file_import import ImportReport, ProgressCallback
from toolgauge_collector.pluralization import format_count


def format_import_summary(report: ImportReport) -> str:
    """Return one line with the counts of imported, previously stored and invalid rows in `report`."""
    imported = [format_count(report.calls, "call"), format_count(report.runs, "run")]
    if report.spans:
        imported = [format_count(report.spans, "span"), *(imported if report.calls or report.runs else [])]
    sentences = [f"Imported {' and '.join(imported)} from {format_count(report.files, 'file')}."]
    if report.already_stored:
        sentences.append(f"Left out {format_count(report.already_stored, 'row')} stored before.")
    if report.bad_rows:
        sentences.append(f"Skipped {format_count(report.bad_rows, 'bad row')}.")
    return " ".join(sentences)


@contextmanager
def show_progress_bar() -> Iterator[ProgressCallback | None]:
    """Yield a callback that updates a progress bar on stderr, or None if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as progress_bar:
        task_id = progress_bar.add_task("Reading", total=None)
        yield lambda phase, completed, total: progress_bar.update(
            task_id, description=phase, completed=completed, total=total or None
        )
