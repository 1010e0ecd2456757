"""The main job, run against an installed toolgauge with nothing but the standard library beside it."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("toolgauge"))
AGENT = """
import sys, toolgauge
toolgauge.setup(service="shop", release=sys.argv[1], endpoint=sys.argv[2], spool_dir="spool")

@toolgauge.observe
def search(query):
    return {"error": "down"} if sys.argv[1] == "2" else [query]

for _ in range(100):
    with toolgauge.run():
        search("returns")
assert toolgauge.flush()
"""


def check_base_install() -> None:
    import toolgauge

    assert toolgauge.observe(lambda: 7, name="seven")() == 7
    assert toolgauge.Gateway
    assert files("toolgauge").joinpath("py.typed").is_file()
    result = subprocess.run([COMMAND, "serve"], capture_output=True, text=True)
    assert result.returncode == 2 and "[server]" in result.stderr, result


def check_server_install() -> None:
    ports = ["--http-port", "0", "--grpc-port", "0", "--dashboard-port", "0"]
    with subprocess.Popen([COMMAND, "serve", *ports], stdout=subprocess.PIPE, text=True) as collector:
        try:
            banner = "".join(collector.stdout.readline() for _ in range(4))
            urls = dict(re.findall(r"(\S+) +(http://\S+)", banner))
            for release in "12":
                subprocess.run([sys.executable, "-c", AGENT, release, urls["OTLP/HTTP"]], check=True)
            report = json.loads(subprocess.check_output([COMMAND, "compare", "1", "2", "--format", "json"]))
            assert report["verdict"] == "regressed", report
            wait_for_page(urls["Dashboard"])
            render_landing_page()
        finally:
            collector.send_signal(signal.SIGINT)
    assert collector.returncode == 0


def wait_for_page(url: str) -> None:
    for _ in range(600):
        try:
            page = http.client.HTTPConnection(url.removeprefix("http://"))
            page.request("GET", "/")
            assert page.getresponse().status == 200
            return
        except ConnectionError:
            time.sleep(0.1)
    raise TimeoutError(url)


def render_landing_page() -> None:
    from streamlit.testing.v1 import AppTest

    os.environ["TOOLGAUGE_DB"] = "toolgauge.duckdb"
    page = AppTest.from_file(str(files("toolgauge_dashboard") / "app.py"), default_timeout=120).run()
    assert not page.exception and not page.error, (page.exception, page.error)


{"base": check_base_install, "server": check_server_install}[sys.argv[1]]()
print(f"The {sys.argv[1]} install works.")
