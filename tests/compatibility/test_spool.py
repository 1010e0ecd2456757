"""Events that toolgauge 0.1.0 left in its spool are delivered."""

import subprocess
import sys

from tests.support.commands import CollectorProcess

# The spool's directory is named after the endpoint, so this is the port in write_format_1.py.
URL = "http://127.0.0.1:24318"
AGENT_SCRIPT = f"""
import sys, toolgauge
toolgauge.setup(service="shop", release="2.0", endpoint="{URL}", spool_dir=sys.argv[1])
assert toolgauge.flush()
"""


def test_upgraded_agent_delivers_the_old_spool(format_1, db):
    collector = CollectorProcess(db)
    collector.url = URL
    with collector:
        subprocess.run([sys.executable, "-c", AGENT_SCRIPT, format_1 / "spool"], check=True)
        query = "SELECT release, run_id, result_status, error_message FROM tool_calls ORDER BY call_index"
        assert collector.sql(query).rows() == [
            ("1.0", "spooled", "success", None),
            ("1.0", "spooled", "error", "index offline"),
            ("1.0", "spooled", "success", None),
        ]
        assert collector.sql("SELECT outcome, labels['region'] FROM runs").rows() == [("failure", "eu")]
