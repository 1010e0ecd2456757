"""The view model of findings."""

from toolgauge_analytics.results.finding_views import group_findings
from toolgauge_analytics.results.findings import Finding, FindingDetail


def make_finding(tool_name, summary, example_runs=(), **detail_texts):
    details = tuple(FindingDetail(kind, text) for kind, text in detail_texts.items())
    return Finding(tool_name, "tool_success_rate", summary, details, tuple(example_runs))


def test_findings_are_grouped_by_tool_as_sentences_without_the_redundant_ones():
    groups = group_findings(
        [
            make_finding("refund", "refund made 1 duplicate write"),
            make_finding("search", "p95 latency of search rose"),
            make_finding("refund", "success rate of refund fell"),
            make_finding(None, "success rate of all tools fell", tools="It comes with the change in refund."),
        ]
    )
    assert [(group.tool_name, [view.sentence for view in group.views]) for group in groups] == [
        ("refund", ["refund made 1 duplicate write.", "Success rate of refund fell."]),
        ("search", ["p95 latency of search rose."]),
    ]


def test_group_omits_repeated_details_error_lists_and_example_runs():
    (group,) = group_findings(
        [
            make_finding("pay", "first", "ab", errors="Error tls: 7%.", version="Version 8."),
            make_finding(
                "pay", "second", "ba", errors="Error tls: 5%.", version="Version 8.", segment="In eu."
            ),
            make_finding("pay", "third", "bcd"),
        ]
    )
    assert [(view.details, view.example_runs) for view in group.views] == [
        (("Error tls: 7%.", "Version 8."), ("a", "b")),
        (("In eu.",), ()),
        ((), ("b", "c", "d")),
    ]
    assert group.example_runs == ("a", "b", "c")
