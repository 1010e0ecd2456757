"""Checking a call against the run's scopes, the gateway's allow-list and the tool's field rules."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Final

from toolgauge._gateway.policy.field_rules import find_field_rule_violation
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.result import CallRejectedError
from toolgauge._tracing.run import Run

# Glob patterns of tool names, or a function that returns them for a run.
AllowList = Iterable[str] | Callable[[Run | None], Iterable[str]]

DO_NOT_RETRY_ADVICE: Final = "Do not try again; tell the user."


def is_tool_allowed(allow: AllowList | None, name: str, run: Run | None) -> bool:
    """Return whether `allow` permits the tool `name` in `run`. None permits every tool."""
    if allow is None:
        return True
    patterns = allow(run) if callable(allow) else allow
    if isinstance(patterns, str):
        patterns = [patterns]
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def authorize_request(request: CallRequest, allow: AllowList | None) -> None:
    """Bind the run's values to `request`, and raise `CallRejectedError` unless the run may make the call."""
    tool, run = request.tool, request.run
    needs_binding = tool.is_write or tool.signature.injected or tool.business_key
    if needs_binding and (missing_names := request.bind_run_values()):
        raise _create_denial(f"{tool.name} needs a run that gives {', '.join(missing_names)}.")
    granted_scopes = (run.scopes if run else None) or frozenset()
    if not tool.scopes <= granted_scopes:
        missing_scopes = ", ".join(sorted(tool.scopes - granted_scopes))
        raise _create_denial(f"{tool.name} needs the scope {missing_scopes}.")
    if allow is not None and not is_tool_allowed(allow, tool.name, run):
        raise _create_denial(f"{tool.name} is not allowed here.")
    for path, rule in tool.field_rules.items():
        if violation := find_field_rule_violation(tool, request.kwargs, path, rule, granted_scopes):
            advice = "Leave it out or use a permitted value; otherwise tell the user."
            raise CallRejectedError(
                "permission_denied", f"{path} {violation}.", advice, fields={path: violation}
            )


def _create_denial(message: str) -> CallRejectedError:
    return CallRejectedError("permission_denied", message, DO_NOT_RETRY_ADVICE)
