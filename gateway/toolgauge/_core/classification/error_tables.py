"""The tables that give an exception class, error code, HTTP status or error message its meaning.

The SDK evaluates them in Python and the collector in polars, so a pattern that is a `str` has no look-around.
The gateway's own error codes are in `toolgauge.event`, and database drivers' codes in `database_errors`.
"""

import re
from typing import Final

from toolgauge.event import MODEL_ERROR_CODES, POLICY_ERROR_CODES, Status

# Exception classes, by name.

# A framework's interrupts, which pause a run.
PAUSE_EXCEPTION_NAMES: Final = {
    "GraphInterrupt",
    "NodeInterrupt",
    "GraphDrained",
    "ApprovalRequired",
    "CallDeferred",
    "InterruptException",
    "UrlElicitationRequiredError",
}
# These end a successful call: a LangGraph handoff, and a consumer that closes a generator early.
CONTROL_FLOW_EXCEPTION_NAMES: Final = {"ParentCommand", "GeneratorExit"}
# The request was never sent.
CONNECT_FAILURE_EXCEPTION_NAMES: Final = {
    "ConnectionRefusedError",
    "gaierror",
    "ConnectError",
    "ConnectTimeout",
    "PoolTimeout",
    "NewConnectionError",
    "ConnectTimeoutError",
    "ClientConnectorError",
    "EndpointConnectionError",
}
# The request may have been sent.
CONNECTION_LOSS_EXCEPTION_NAMES: Final = {
    "ConnectionError",
    "NetworkError",
    "RemoteProtocolError",
    "ProtocolError",
    "ChunkedEncodingError",
    "IncompleteRead",
    "APIConnectionError",
    "ClientConnectionError",
    "ClientPayloadError",
    "URLError",
    "ConnectionClosedError",
    "ConnectionFailure",
}

# HTTP and gRPC statuses.

STATUS_BY_HTTP_STATUS: Final[dict[int, Status]] = {408: "timeout", 429: "rate_limited", 504: "timeout"}
TRANSIENT_HTTP_STATUSES: Final = {408, 429, 500, 502, 503, 504, 529}
# The server did not apply the request. A 409 is excluded: it may mean that a duplicate is in progress.
REFUSAL_HTTP_STATUSES: Final = {*range(400, 407), *range(410, 416), 422, 428, 429, 431}
HTTP_STATUS_BY_GRPC_CODE: Final = {
    **dict.fromkeys(("INVALID_ARGUMENT", "FAILED_PRECONDITION", "OUT_OF_RANGE"), 400),
    **dict.fromkeys(("ALREADY_EXISTS", "ABORTED"), 409),
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
# gRPC itself raises RESOURCE_EXHAUSTED for an oversized response or a reset stream, after the handler ran.
GRPC_TRANSPORT_LIMIT_PATTERN: Final = re.compile(
    r"(?i)larger than max|too large|exceeds maximum size|metadata size|out of memory"
    r"|RST_STREAM|GOAWAY|stream removed|too.many.pings|bandwidth exhausted"
)

# Error codes. The code of an exception is its class name.

# The first pattern that matches a code gives its status. If none matches, the status is "error".
STATUS_PATTERNS: Final[dict[Status, str]] = {
    "error": r"(?i)(?:^|\.)(?:invalid|missing|unsupported)[^.]*$",
    "timeout": (
        r"(?i)(?:time[-_ ]?d?[-_ ]?out|deadline)(?:[-_ ]?(?:error|exception|expired|exceeded|reached)){0,2}$"
        r"|^(?:(?:http_)?(?:408|504)|-32001)$"
    ),
    # The match must start a word, or `corporate_limit` would match.
    "rate_limited": (
        r"Rate_?[Ll]imit|TooManyRequests|Throttl"
        r"|(?i:(?:^|[^a-z])(?:rate[-_ ]?limit|too[-_ ]?many[-_ ]?requests|throttl)"
        r"|(?:^|\.)resource_?exhausted$|^(?:http_)?429$)"
    ),
    "cancelled": r"(?i)(?:^|\.)(?:cancell?ed(?:_?(?:error|exception))?|abort_?error|keyboardinterrupt)$",
}
# A healthy tool rejected this particular call, so the error does not count toward its circuit breaker.
CLIENT_ERROR_CODES: Final = {*MODEL_ERROR_CODES, *POLICY_ERROR_CODES, "ModelRetry"}
CLIENT_ERROR_CODE_PATTERN: Final = re.compile(
    r"(?i)not_?found|^invalid_?(?!output)|bad_?request|already_?exists|declined|insufficient_?funds"
)
# How frameworks report an invalid call by the model.
MODEL_ERROR_CODE_PATTERN: Final = r"(?i)^(validation_?error|(tool_?not_?found|no_?such_?tool)\w*|-3260[12])$"

# Error messages and results.

# A text result that starts like an error message. Group 1 is an exception's class name, or "Error".
ERROR_TEXT_PATTERN: Final = re.compile(
    r"(?:\s|\x1b\[[\d;]{0,16}+m){0,64}+"  # Whitespace and terminal color codes.
    r"(?:(?:[a-z_]\w{0,40}+\.){0,8}+((?:[A-Z]\w{0,40}?)?(?:Error|Exception))|ERROR|error)"
    # Not a measurement, a report of no error, or the definition of an exception.
    r"(?::\s(?!(?i:(?:[-+±]?\d*\.\d+(?:e-?\d+)? ?%?|\d+ ?%|0|none|null|false|no errors?)\.? *(?:[\r\n]|\Z)"
    r"|raised (?:when|if) ))"
    r"| (?:executing|running|calling|invoking) (?:tool\b|\S{1,256}?(?: \S{1,256}?){0,2}(?::|\Z)))"
    r"|An error occurred while running the tool"
)
# Values of an `error` field that report no error.
NO_ERROR_VALUES: Final = frozenset({"", "none", "null", "ok", "false", "0", "no error", "success"})
TRANSIENT_MESSAGE_PATTERN: Final = re.compile(
    r"(?i)connection (?:refused|reset|aborted|error)|timed out|(?:service|temporarily) unavailable"
)
# How frameworks report an invalid call by the model.
MODEL_ERROR_MESSAGE_PATTERN: Final = (
    r"(?i)^(\d+ validation errors? for |validation failed for input|input validation error"
    r"|invalid (json )?(input|arguments) for tool|unknown tool\b"
    r"|tool\b[^:]* not found|[^ ]+ is not a valid tool)"
)
