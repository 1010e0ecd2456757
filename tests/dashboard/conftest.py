"""Fixtures for the dashboard tests: the datasets and a Chromium browser."""

import os
import shutil

import pytest
from streamlit.components.v2.component_manager import BidiComponentManager

from tests.dashboard import datasets
from tests.support.chromium import CHROMIUM_FLAGS


@pytest.fixture(scope="session")
def get_dataset_path(tmp_path_factory):
    """A function that returns the database path of a named dataset. Tests share each one, read-only."""
    path_by_name = {}

    def get_path(name):
        if name not in path_by_name:
            directory = tmp_path_factory.mktemp(name)
            getattr(datasets, f"build_{name}")(directory)
            path_by_name[name] = directory / "toolgauge.duckdb"
        return path_by_name[name]

    return get_path


@pytest.fixture
def use_dataset(get_dataset_path, monkeypatch):
    """A function that points `$TOOLGAUGE_DB` at a named dataset."""
    return lambda name: monkeypatch.setenv("TOOLGAUGE_DB", str(get_dataset_path(name)))


@pytest.fixture(autouse=True)
def disable_component_discovery(monkeypatch):
    """`AppTest` reads every installed package's metadata on each run, which takes longer than the page."""
    monkeypatch.setattr(BidiComponentManager, "discover_and_register_components", lambda *_, **__: None)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A browser tab of laptop size. The test fails if the tab sends a request to a non-loopback host."""
    context = browser.new_context(viewport={"width": 1366, "height": 800})
    context.set_default_timeout(90_000)
    requested_urls = []
    context.on("request", lambda request: requested_urls.append(request.url))
    yield context.new_page()
    context.close()
    assert [
        url for url in requested_urls if not url.startswith(("http://127.0.0.1:", "data:", "blob:"))
    ] == []
