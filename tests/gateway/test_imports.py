"""The SDK imports lazily, and needs neither pytest nor the server's dependencies."""

import subprocess
import sys

from tests.support.blocked_imports import OPTIONAL_DEPENDENCIES, build_import_blocker


def list_loaded_modules(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_import_and_setup_load_no_heavy_dependency(receiver):
    modules_after_import = list_loaded_modules("import toolgauge.event, toolgauge._core.digests.hashing")
    assert not modules_after_import & {"opentelemetry", "pydantic"}
    modules_after_call = list_loaded_modules("import toolgauge; toolgauge.observe(lambda: 0)()")
    assert not modules_after_call & {"opentelemetry.sdk", "pydantic"}
    modules_after_setup = list_loaded_modules(
        f"import toolgauge; toolgauge.observe(lambda: 0); toolgauge.setup('shop', '1', {receiver.url!r})"
    )
    assert not modules_after_setup & {"duckdb", "polars", "pyarrow", "numpy", "grpc", "pydantic"}


def test_public_modules_import_without_pytest_or_optional_dependencies():
    script = build_import_blocker([*OPTIONAL_DEPENDENCIES, "pytest"])
    script += "from toolgauge import contracts, plans, providers, routing, testing"
    subprocess.run([sys.executable, "-c", script], check=True)
