"""Sample files for import tests, and helpers that import them."""

import json
from datetime import UTC, datetime

from toolgauge_collector import Connection, import_files

SUCCESSFUL_CALL = {"tool_name": "a", "result_status": "success"}
FAILED_CALL = {"tool_name": "pay", "result_status": "error"}


def encode_json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def import_content(db, content, **options):
    """Write `content` (text or bytes) to a file next to `db`, import it, and return the report."""
    path = db.with_name("file")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return import_files(Connection(db), [path], **options)


def import_rows(db, *rows):
    """Import `rows` as JSON Lines, and return the report."""
    return import_content(db, encode_json_lines(*rows))


def query_rows(db, query):
    return Connection(db).sql(query).rows()


# Two calls, and files that contain them as various programs and spreadsheets save them.
SAMPLE_COLUMNS = ["run_id", "tool_name", "result_status", "latency_ms", "started_at", "timeout_flag"]
SAMPLE_ROWS = [
    ("r1", "search", "success", 1234.5, datetime(2027, 1, 13, 9, 30, tzinfo=UTC), False),
    ("r1", "refund", "rate_limited", 12.0, datetime(2027, 2, 1, 15, 0, tzinfo=UTC), True),
]
_JSON_OBJECTS = [
    {
        "runId": run_id,
        "toolName": tool_name,
        "resultStatus": status,
        "latencyMs": latency_ms,
        "startedAt": started_at.isoformat(),
        "timeoutFlag": timeout_flag,
    }
    for run_id, tool_name, status, latency_ms, started_at, timeout_flag in SAMPLE_ROWS
]
SAMPLE_JSON_LINES = encode_json_lines(*_JSON_OBJECTS)
_HEADER = ",".join(SAMPLE_COLUMNS)
SAMPLE_FILES = {
    "json lines": SAMPLE_JSON_LINES,
    "json lines with a BOM and blank lines": "\ufeff\r\n" + SAMPLE_JSON_LINES.replace("\n", "\r\n\r\n"),
    "json array": json.dumps(_JSON_OBJECTS),
    "indented array": json.dumps(_JSON_OBJECTS, indent=2),
    "wrapped array": json.dumps({"calls": _JSON_OBJECTS}, indent=2),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in _JSON_OBJECTS),
    "csv": f"{_HEADER}\nr1,search,success,1234.5,2027-01-13T09:30:00Z,false\n"
    "r1,refund,rate_limited,12,2027-02-01T23:00:00+08:00,true",
    "european spreadsheet": "\ufeffCalls in January;;;;;\r\n;;;;;\r\nRun ID;Tool Name;RESULT_STATUS;"
    "Latency (ms);Started At;timeout-flag\r\n"
    "r1;search;Success;1.234,5;13.01.2027 09:30;FALSCH\r\n;;;;;\r\n"
    "r1;refund;Rate Limited;12;01.02.2027 15:00:00;WAHR\r\n",
    "american spreadsheet": f'{_HEADER},\nr1, search ,OK,"1,234.50",1/13/2027 9:30 AM,No,\n'
    "r1,refund,RATE-LIMITED,12.0,2/1/27 3:00 PM,Y,\n",
    "tabs and unix times": _HEADER.replace(",", "\t") + "\nr1\tsearch\tsuccess\t1234.5\t1799832600\t0\n"
    "r1\trefund\trate_limited\t12\t1801494000000\t1\n",
    "concatenated csv": f"{_HEADER}\nr1,search,success,1234.5,13 Jan 2027 09:30 UTC,f\n"
    f"{_HEADER}\nr1,refund,rate_limited,12,2027/02/01 15:00,t\n",
}
