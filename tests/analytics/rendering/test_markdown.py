"""A comparison as Markdown."""

from tests.analytics.comparisons import compare_runs, make_single_call_runs


def test_markdown_starts_with_the_verdict_escapes_user_input_and_fits_in_a_comment():
    def make_side(release, failure_count):
        tool_names = (f"<b>|[t{index}](u)" for index in range(300))
        return [
            run
            for tool_name in tool_names
            for run in make_single_call_runs(release, 30, failure_count, tool=tool_name, error="@all")
        ]

    markdown = compare_runs(make_side("1", 0), make_side("2", 30)).to_markdown()
    assert markdown.startswith("## ✗ Regressed\n")
    assert not any(markup in markdown for markup in ("<b>", "[t1]", "@all"))
    assert len(markdown) < 65_000
