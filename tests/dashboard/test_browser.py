"""User workflows in Chromium, against the dashboard's real process."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.dashboard_process import serve_dashboard, wait_until_listening
from tests.dashboard.datasets import MARKUP_NAME
from tests.support.commands import CollectorProcess
from toolgauge_collector import import_files


@pytest.fixture(scope="module")
def demo_url(browser, get_dataset_path):
    with serve_dashboard(get_dataset_path("sample")) as url:
        yield url


def navigate_to(page, title):
    page.get_by_role("navigation").get_by_role("link", name=title, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    wait_until_idle(page)


def wait_until_idle(page):
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def download_text(page, button_name):
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name, exact=True).click()
    return download.value.path().read_text()


def test_links_lead_from_verdict_to_failed_call_without_reload(page, demo_url):
    page.goto(demo_url)
    expect(page.locator(".verdict")).to_contain_text("Hold 1.4.0")
    page.evaluate("window.sameDocument = true")
    page.locator(".finding", has_text="email.send").get_by_role("link", name="See the runs").click()
    page.locator("a.run").first.click()
    call = page.locator("details.call[open]")
    expect(call).to_contain_text("email.send")
    expect(call.get_by_text("mail provider answered 429")).to_be_visible()
    assert page.evaluate("window.sameDocument")

    page.go_back()
    expect(page.get_by_role("heading", name=re.compile(r"\d+ runs"))).to_be_visible()


def test_copied_url_restores_comparison_and_its_downloads(page, demo_url):
    page.goto(f"{demo_url}/?baseline=1.1.0&candidate=1.4.0&label=region%3Deu")
    expect(page.locator(".verdict")).to_contain_text("against 1.1.0")
    wait_until_idle(page)
    page.get_by_role("combobox", name="Candidate").click()
    page.get_by_role("option", name="1.2.0").click()
    expect(page.locator(".verdict")).to_contain_text("Hold 1.2.0")
    expect(page).to_have_url(re.compile("candidate=1.2.0"))
    verdict = page.locator(".verdict").text_content()
    assert "2,400 runs" not in verdict

    other_page = page.context.new_page()
    other_page.goto(page.url)
    expect(other_page.locator(".verdict")).to_have_text(verdict)
    wait_until_idle(other_page)
    other_page.get_by_role("button", name="Download").click()
    assert "Hold 1.2.0" in download_text(other_page, "Markdown")
    assert download_text(other_page, "CSV").startswith("tool_name,metric,baseline,candidate,")


def test_sql_page_charts_results_reports_errors_and_downloads_csv(page, demo_url):
    page.goto(f"{demo_url}/sql")
    expect(page.get_by_text("The model's id for the call").first).to_be_visible()
    expect(page.get_by_role("heading", name="Quick chart")).to_be_visible()
    chart = page.get_by_test_id("stVegaLiteChart")
    legend_label_box, chart_box = chart.get_by_text("upstream_500").bounding_box(), chart.bounding_box()
    assert legend_label_box["x"] + legend_label_box["width"] <= chart_box["x"] + chart_box["width"]
    page.get_by_role("combobox", name="As", exact=True).click()
    page.get_by_role("option", name="Lines").click()
    expect(chart.locator(".mark-symbol.role-mark path")).to_have_count(9)
    wait_until_idle(page)
    editor, run_button = (
        page.get_by_role("textbox", name="Query"),
        page.get_by_role("button", name="Run", exact=True),
    )
    editor.fill("SELECT nope FROM runs")
    run_button.click()
    expect(page.get_by_role("alert")).to_contain_text('"nope" not found')

    editor.fill("SELECT '=' || release AS release, count(*) AS runs FROM runs GROUP BY ALL ORDER BY 1")
    run_button.click()
    expect(page.get_by_role("heading", name="5 rows")).to_be_visible()
    expect(page.get_by_test_id("stVegaLiteChart").locator("svg.marks, canvas")).to_be_visible()
    page.get_by_test_id("stDataFrame").hover()
    expect(page.get_by_role("button", name=re.compile("CSV"))).to_have_count(1)
    rows = list(csv.reader(download_text(page, "Download CSV").splitlines()))
    assert rows[:2] == [["release", "runs"], ["'=1.0.0", "2400"]]


def test_sign_in_persists_across_pages_and_names_are_escaped(page, get_dataset_path):
    with serve_dashboard(get_dataset_path("special_names"), "secret") as url:
        page.goto(f"{url}/failures")
        page.get_by_label("Read token").fill("secret")
        page.keyboard.press("Enter")
        expect(page.locator(".verdict")).to_contain_text(MARKUP_NAME)
        for title in ("Releases", "Tool", "Run", "Side effects", "SQL", "Set-up", "Compare"):
            navigate_to(page, title)
            expect(page.locator(".stMain img, .stMain a[href^=http], .stException")).to_have_count(0)
            assert page.locator(".stMain").evaluate("main => main.scrollWidth <= main.clientWidth"), title
        page.reload()
        expect(page.locator(".verdict")).to_contain_text("Regressed")
        assert "secret" not in page.url


def test_open_page_refreshes_when_data_arrives(page, db, tmp_path):
    with CollectorProcess(db, dashboard=True) as collector:
        wait_until_listening(collector.dashboard_url)
        page.goto(collector.dashboard_url)
        expect(page.get_by_text("Waiting for the first tool call")).to_be_visible()
        for release, expected_text in (
            ("1", "There is only one release so far"),
            ("2", "whether 2 is worse than 1"),
        ):
            calls_path = tmp_path / f"{release}.csv"
            calls_path.write_text(f"tool_name,result_status,release\nfind,success,{release}\n")
            import_files(collector.connection, [calls_path])
            expect(page.get_by_text(expected_text)).to_be_visible()
