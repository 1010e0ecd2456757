"""Helpers of the compatibility tests."""

import json
import subprocess
import sys
from pathlib import Path

from toolgauge_collector import Connection


def read_matching_columns(target, expected_tables):
    """Read only the tables and columns of `expected_tables` from `target`, since later formats add others."""
    queries = {
        name: f"SELECT {', '.join(rows[0])} FROM {name} ORDER BY ALL"
        for name, rows in expected_tables.items()
    }
    return {name: json.loads(Connection(target).sql(query).write_json()) for name, query in queries.items()}


def send_requests(collector, directory):
    for path in sorted(directory.iterdir()):
        body = path.read_bytes()
        content_type = "application/json" if body.startswith(b"{") else "application/x-protobuf"
        assert collector.post(body, content_type).status_code == 200


def run_next_schema(*arguments, failure="none"):
    """Run the command of next_schema.py."""
    script = Path(__file__).with_name("next_schema.py")
    return subprocess.run(
        [sys.executable, script, failure, *map(str, arguments)], capture_output=True, text=True
    )
