"""The programs in `examples/` behave as their READMEs describe."""

import re
import shutil
import subprocess
import sys

from tests.support.blocked_imports import OPTIONAL_DEPENDENCIES, build_import_blocker
from tests.support.commands import REPOSITORY_ROOT, run_toolgauge, run_toolgauge_json
from tests.support.docs import read_code_blocks


def test_regression_set_and_testing_page_pass_in_a_separate_project(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    shutil.copytree(REPOSITORY_ROOT / "examples/regression_set", tmp_path / "copied")
    (block,) = read_code_blocks("docs/testing.md", "python")
    (tmp_path / "test_page.py").write_text(block)
    script = build_import_blocker(OPTIONAL_DEPENDENCIES)
    script += "import pytest; sys.exit(pytest.main(['-v', '-W', 'error']))"
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    groups = ("TestNormal", "TestMissingArguments", "TestFaults", "TestAdversarial", "test_page")
    assert [len(re.findall(rf"{group}.* PASSED", process.stdout)) for group in groups] == [5, 5, 5, 5, 3]


def test_double_refund_example_reports_duplicates_only_in_the_first_release(collector):
    script = REPOSITORY_ROOT / "examples" / "double_refund" / "incident.py"
    output = subprocess.check_output([sys.executable, script, "--endpoint", collector.url], text=True)
    duplicate_counts = [
        int(count) for count in re.findall(r"40 orders refunded, (\d+) of them twice", output)
    ]
    # Four timeouts are injected. CPU load can cause more.
    assert duplicate_counts[0] >= 4
    assert duplicate_counts[1] == 0
    report = run_toolgauge_json("compare", "1.0.0", "1.1.0", "--db", collector.db)
    rows = {row["metric"]: row for row in report["rows"] if row["tool_name"] == "order.refund.create"}
    assert [rows["suspected_dup_count"][side] for side in ("baseline", "candidate")] == duplicate_counts
    assert rows["dup_side_effect_count"]["candidate"] == 0
    table = run_toolgauge("compare", "1.0.0", "1.1.0", "--all-rows", "--db", collector.db).stdout
    assert re.search(rf"suspected duplicates +{duplicate_counts[0]} +0 ", table)
