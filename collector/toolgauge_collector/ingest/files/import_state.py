"""The options of an import, and the state that the readers of one file share."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from toolgauge_collector.errors import ToolgaugeError

# A batch ends at whichever limit it reaches first.
MAX_BATCH_ROWS = 50_000
MAX_BATCH_BYTES = 32 << 20
MAX_REPORTED_PROBLEMS = 20


class ImportOptions(NamedTuple):
    """The user's options for an import.

    Attributes:
        release: The release of rows that have none.
        service: The service of rows that have none.
        skip_bad_rows: Whether to skip invalid rows instead of failing the import.
        date_order: Whether the day or the month is first in a date such as 01/02/2027. None infers it.
        decimal_mark: The decimal separator. None infers it.
    """

    release: str | None = None
    service: str | None = None
    skip_bad_rows: bool = False
    date_order: Literal["dmy", "mdy"] | None = None
    decimal_mark: Literal[".", ","] | None = None


class UnrecognizedFileError(ToolgaugeError):
    """A file contains neither calls nor runs in a supported format."""


@dataclass
class FileImportState:
    """The options for one file, and the problems and notes that its readers record.

    Attributes:
        name: The file's path, or "standard input".
        options: The options of the import.
        position_unit: What a position in this file counts: "line", "row" or "request".
        batch_character_count: The number of characters read since the last batch.
        bad_row_count: The number of invalid rows.
        problems: The position and reason of the first `MAX_REPORTED_PROBLEMS` invalid rows.
        notes: Remarks for the import report.
        ignored_columns: The headers that match no column.
    """

    name: str
    options: ImportOptions
    position_unit: str = "line"
    batch_character_count: int = 0
    bad_row_count: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)
    ignored_columns: set[str] = field(default_factory=set)

    def record_bad_row(self, position: int, reason: str, row_count: int = 1) -> None:
        """Count `row_count` invalid rows, and record that the one at `position` is invalid for `reason`."""
        self.bad_row_count += row_count
        self.problems = sorted([*self.problems, (position, reason)])[:MAX_REPORTED_PROBLEMS]

    def format_problems(self) -> list[str]:
        """Return a message for each recorded problem, in file order."""
        return [self.format_problem(position, reason) for position, reason in self.problems]

    def format_problem(self, position: int, reason: str) -> str:
        """Return `reason`, prefixed with the file's name and `position`."""
        return f"{self.name}, {self.position_unit} {position}: {reason}"

    def create_error(self, position: int, reason: str) -> ToolgaugeError:
        """Return an error that fails the whole import because of `reason` at `position`."""
        return ToolgaugeError(self.format_problem(position, f"{reason}."))
