"""The rejections for a call of an unknown tool, and for a check that raised an exception."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Final

from toolgauge._core.internal_errors import log_warning
from toolgauge._gateway.policy.authorization import AllowList, is_tool_allowed
from toolgauge._gateway.result import CallRejectedError, Proposal
from toolgauge._gateway.tools.registry import ToolRegistry
from toolgauge._tracing.run import Run

_MAX_NAME_LENGTH: Final = 128


def create_unregistered_tool_rejection(
    tools: ToolRegistry, proposal: Proposal, allow: AllowList | None, run: Run | None
) -> CallRejectedError:
    """Return the rejection for a proposal whose tool name or version is not in `tools`."""
    name = str(proposal.tool)[:_MAX_NAME_LENGTH]
    if versions := tools.list_versions(name):
        message = f"{name} has no version {proposal.version}."
        return CallRejectedError("unknown_tool", message, f"Its versions are: {', '.join(versions)}.")
    allowed_names = [tool_name for tool_name in tools if is_tool_allowed(allow, tool_name, run)]
    return create_unknown_tool_rejection(name, allowed_names)


def create_unknown_tool_rejection(name: str, available_names: Iterable[str]) -> CallRejectedError:
    """Return the rejection for a call of `name`, which suggests the closest of `available_names`."""
    name = name[:_MAX_NAME_LENGTH]
    names_by_lowercase = {available_name.lower(): available_name for available_name in available_names}
    matches = get_close_matches(name.lower(), names_by_lowercase, cutoff=0.5)
    matches = matches or get_close_matches(name, names_by_lowercase, cutoff=0)
    suggestions = ", ".join(names_by_lowercase[match] for match in matches)
    advice = f"The nearest names are: {suggestions}." if matches else "Answer without it."
    return CallRejectedError("unknown_tool", f"There is no tool {name!r}.", advice)


def log_check_failure(tool_name: str) -> None:
    """Log the exception being handled, which a check of `tool_name` raised."""
    # Warnings are throttled by their format string, so the name in it gives each tool its own.
    escaped_name = tool_name.replace("%", "%%")
    log_warning(f"a check of {escaped_name} raised an exception, so the call was rejected", exc_info=True)


def create_check_failed_rejection(tool_name: str, error: Exception) -> CallRejectedError:
    """Log `error`, which a check raised, and return the rejection: checks fail closed."""
    log_check_failure(tool_name)
    message = f"A check of {tool_name} could not be made ({type(error).__name__})."
    return CallRejectedError("check_failed", message, "Nothing was done. Tell the user.", exception=error)
