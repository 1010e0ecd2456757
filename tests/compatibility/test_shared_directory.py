"""A shared directory that toolgauge 0.1.0 wrote opens without data loss."""

from tests.compatibility.helpers import read_matching_columns, send_requests
from tests.support.commands import CollectorProcess
from toolgauge_collector import export_to_shared_directory


def test_shared_directory_has_the_same_rows(format_1, expected):
    assert read_matching_columns(format_1 / "shared", expected["shared"]) == expected["shared"]


def test_upgraded_collector_continues_its_export(format_1, old_database, expected):
    # The other collector has exported these spans already, so they must count once.
    with CollectorProcess(old_database) as collector:
        send_requests(collector, format_1 / "requests" / "late")
        assert (
            export_to_shared_directory(collector.connection, format_1 / "shared", "first").written_part_count
            == 1
        )
    assert read_matching_columns(format_1 / "shared", expected["shared"]) == expected["shared"]
