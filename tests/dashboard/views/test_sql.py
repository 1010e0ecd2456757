"""The SQL page."""

from urllib.parse import urlencode

import pytest

from tests.dashboard.page_driver import PageDriver
from toolgauge_dashboard.views.sql.examples import EXAMPLE_QUERIES


@pytest.mark.parametrize("name", ["sample", "agentdojo"])
def test_example_queries_return_results(use_dataset, name):
    use_dataset(name)
    for query in EXAMPLE_QUERIES.values():
        page = PageDriver("/sql?" + urlencode({"sql": query}))
        assert page.app.dataframe, page.text


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("FROM tool_calls; -- all", "The first 5,000 rows"),
        ("DESCRIBE runs", "10 rows"),
        ("EXPLAIN SELECT 1", "1 row"),
        (
            "SELECT 'nan'::DOUBLE AS a, 1.5 AS b, [1] AS c, 'x'::BLOB, NULL, current_date FROM range(2)",
            "2 rows",
        ),
        ("SELECT nope FROM runs", 'column "nope" not found'),
        ("SELECT 1 +* 2 FROM", "Parser Error"),
        ("DROP TABLE internal.calls", "Only one statement that reads"),
    ],
)
def test_sql_page_shows_result_or_error(use_dataset, query, expected):
    use_dataset("sample")
    page = PageDriver("/sql")
    page.app.text_area[0].set_value(query)
    page.app.button[0].click()
    assert expected in page.run_script().text
    assert page.get_param("sql") == query
