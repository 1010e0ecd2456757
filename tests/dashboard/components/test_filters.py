"""The sidebar's filters and their query parameters."""

from tests.dashboard.page_driver import PageDriver


def test_selections_are_written_to_url_and_links_preserve_filters(use_dataset):
    use_dataset("sample")
    page = PageDriver("/?label=region%3Deu").select_option("Baseline", "1.0.0")
    assert (page.get_param("baseline"), page.get_param("candidate")) == ("1.0.0", "1.4.0")
    run_page = page.follow_link("Run")
    assert run_page.get_param("label") == "region=eu"
    assert "region=eu" in run_page.follow_link("run-").text
    assert PageDriver("/run").select_option("Time", "7d").get_param("since") == "7d"


def test_time_range_restricts_default_releases(use_dataset):
    use_dataset("sample")
    page = PageDriver("/?since=2026-12-24T01:00&until=2026-12-27")
    assert (page.get_param("baseline"), page.get_param("candidate")) == ("1.1.0", "1.2.0")


def test_service_and_environment_default_to_those_of_requested_releases(use_dataset):
    use_dataset("two_services")
    page = PageDriver("/")
    assert [page.get_param(name) for name in ("service", "environment", "candidate")] == [
        "shop",
        "production",
        "2",
    ]
    assert "draft" not in page.text
    assert page.select_option("Service", "billing").get_param("candidate") == "b"
    assert "invoice" in PageDriver("/?baseline=a&candidate=b").text
    assert "draft" in PageDriver("/?baseline=2&candidate=3").text
