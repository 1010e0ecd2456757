"""Behavior that all pages share: routing, links, empty states and errors."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest
from streamlit.testing.v1 import AppTest

import toolgauge_dashboard
from tests.dashboard.datasets import CHINESE_NAME, MARKUP_NAME, SPECIAL_CHARACTER_RELEASES
from tests.dashboard.page_driver import PageDriver
from tests.support.commands import CollectorProcess, require_external_data
from tests.support.jsonl import read_gzipped_jsonl
from toolgauge_collector import import_files
from toolgauge_dashboard.navigation import VIEWS

DATASET_NAMES = [
    "empty",
    "one_release",
    "minimal_calls",
    "runs_only",
    "sample",
    "agentdojo",
    "many_tools",
    "special_names",
    "two_services",
]
PAGE_PATHS = [f"/{path}" for path in VIEWS]


@pytest.mark.parametrize("name", DATASET_NAMES)
def test_all_pages_and_link_kinds_open_on_each_dataset(use_dataset, name):
    use_dataset(name)
    pending_urls, seen_link_kinds = [*PAGE_PATHS, "/tool?by=tool_version", "/?metrics=all"], set()
    while pending_urls:
        page = PageDriver(pending_urls.pop(0))
        assert "Can't show" not in page.text
        assert not page.tags & {"img", "b", "script"}
        assert not page.app.markdown
        for _, href in page.links:
            url_parts = urlsplit(href)
            assert not url_parts.netloc
            link_kind = (
                url_parts.path or page.path,
                "id=" in href or "key=" in href,
                "kind=" in href,
                not url_parts.path,
            )
            if link_kind not in seen_link_kinds and (any(link_kind[1:]) or "tool=" in href):
                seen_link_kinds.add(link_kind)
                pending_urls.append(href if url_parts.path else page.path + href)


@pytest.mark.parametrize(
    "query", ["until=2020-01-01", "label=region%3Dnowhere", "since=soon", "service=nobody"]
)
def test_report_pages_show_message_when_filters_match_nothing(use_dataset, query):
    use_dataset("one_release" if "until" in query else "two_services")
    for page_path in PAGE_PATHS[:6]:
        text = PageDriver(f"{page_path}?{query}").text
        assert any(message in text for message in ("match", "Can't show", "No run of", "No tool")), page_path


def test_entry_script_compares_two_latest_releases(use_dataset):
    use_dataset("sample")
    app = AppTest.from_file(Path(toolgauge_dashboard.__file__).with_name("app.py"), default_timeout=120).run()
    assert [box.value for box in app.main.selectbox] == ["1.3.0", "1.4.0"]


def test_pages_include_data_without_timestamps(use_dataset):
    use_dataset("agentdojo")
    runs = read_gzipped_jsonl(require_external_data("agentdojo") / "runs.jsonl.gz")
    release = "gpt-4o-2024-05-13"
    failed_count = sum(run["outcome"] == "failure" for run in runs if run["release"] == release)
    assert f"{failed_count} failed runs" in PageDriver(f"/failures?release={release}").text
    assert f"{len(runs):,} runs" in PageDriver("/run").text
    assert "Duplicates\n47\n" in PageDriver("/side-effects").text
    assert len(PageDriver("/").app.main.selectbox[0].options) == 28


def test_special_names_are_escaped_and_preserved_in_links(use_dataset):
    use_dataset("special_names")
    page = PageDriver("/")
    assert page.get_param("candidate") == SPECIAL_CHARACTER_RELEASES[1]
    assert f"{CHINESE_NAME} from {SPECIAL_CHARACTER_RELEASES[0]}" in page.follow_link(CHINESE_NAME).text
    run_page = PageDriver("/failures").follow_link("运行")
    assert f"{MARKUP_NAME}\\n" in run_page.text
    assert "◆ Blamed" in run_page.text


def test_pages_tolerate_invalid_query_params(use_dataset):
    use_dataset("sample")
    invalid_query = "page=-1&rows=1e99&call=x&slower=nan&metric=x&by=x&through=x&x=x&mark=x&label=&worse=99"
    for page_path in PAGE_PATHS:
        assert "Can't show" not in PageDriver(f"{page_path}?{invalid_query}").text
    assert "No such run" in PageDriver("/run?id=nothing").text
    assert "Unknown kind" in PageDriver("/run?kind=x").text


def test_pages_read_file_or_report_unreachable_url_after_collector_stops(db, monkeypatch, tmp_path):
    (tmp_path / "calls.csv").write_text("tool_name,result_status,release\nfind,success,1\nfind,error,2\n")
    with CollectorProcess(db) as collector:
        import_files(collector.connection, [tmp_path / "calls.csv"])
        monkeypatch.setenv("TOOLGAUGE_DB", str(db))
        assert f"listening at {collector.url}" in PageDriver("/setup").text
    assert "No collector is running" in PageDriver("/setup").text
    for page_path in PAGE_PATHS:
        assert "Can't" not in PageDriver(page_path).text.replace("Can't tell", "")
    monkeypatch.setenv("TOOLGAUGE_DB", collector.url)
    for page_path in PAGE_PATHS:
        assert "Can't reach the data" in PageDriver(page_path).text


def test_pages_require_sign_in_without_auth_middleware(use_dataset, monkeypatch):
    use_dataset("sample")
    monkeypatch.setenv("TOOLGAUGE_DASHBOARD_TOKEN", "secret")
    page = PageDriver("/")
    assert page.text.startswith("Sign in")
    assert not page.app.selectbox
