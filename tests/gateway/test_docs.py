"""The Python examples in the SDK's documentation run as written."""

import subprocess
import sys

import pytest

from tests.support.docs import read_code_blocks


def test_sdk_page_examples_store_the_documented_calls(collector, run_script):
    blocks = read_code_blocks("docs/sdk.md", "python")
    run_script(
        "\n".join([*blocks, "assert toolgauge.flush(60)"]).replace("http://localhost:4318", collector.url)
    )
    calls = collector.sql(
        """SELECT tool_name, result_status, error_code, business_key, outcome
        FROM tool_calls LEFT JOIN runs USING (run_id) ORDER BY tool_calls.started_at"""
    )
    assert calls.rows() == [
        ("search_docs", "success", None, None, "success"),
        ("order.refund", "success", None, "A1", None),
        ("read_note", "error", "not_found", None, None),
        ("order.refund", "success", None, "A2", "failure"),
        *[("search_docs", "success", None, None, "success")] * 3,
    ]
    assert collector.sql("SELECT service, release FROM runs").rows() == [("support-agent", "1.4.0")] * 4


@pytest.mark.parametrize(
    "page", ["gateway.md", "idempotency.md", "failures.md", "write-failures.md", "plans.md"]
)
def test_gateway_page_examples_run_without_errors(page, tmp_path):
    blocks = read_code_blocks(f"docs/{page}", "python")
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks))
    process = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
