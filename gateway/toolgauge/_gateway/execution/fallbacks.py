"""Deciding whether a fallback may replace a failed tool, and building the fallback's request."""

from toolgauge._core.internal_errors import log_warning
from toolgauge._gateway.concurrency.runtime import Runtime
from toolgauge._gateway.execution.attempt import AttemptOutcome
from toolgauge._gateway.execution.context import ExecutionContext
from toolgauge._gateway.execution.tool_health import is_client_error
from toolgauge._gateway.policy.authorization import authorize_request
from toolgauge._gateway.policy.business_rules import check_business_rules
from toolgauge._gateway.policy.rejections import log_check_failure
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.result import CallRejectedError
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.governed_tool import GovernedTool
from toolgauge._gateway.tools.options import APPROVAL_LEVELS, ApprovalLevel


def is_tool_unavailable(tool: Tool, outcome: AttemptOutcome) -> bool:
    """Return whether `outcome` is a failure that another tool might not have."""
    if outcome.should_propagate or is_client_error(tool, outcome):
        return False
    return outcome.failure is not None and outcome.failure.status not in ("interrupted", "cancelled")


async def create_fallback_request(
    context: ExecutionContext,
    runtime: Runtime,
    request: CallRequest,
    fallback: GovernedTool | str,
    approved_level: ApprovalLevel | None,
) -> CallRequest | None:
    """Return the request for `fallback`, or None if it fails its own validation or policy checks.

    It uses the idempotency key of the original `request`, and that call's `approved_level`.
    """
    governed_tool = fallback if isinstance(fallback, GovernedTool) else context.tools.find_governed(fallback)
    if governed_tool is None or (governed_tool.definition.is_write and not request.tool.is_write):
        name = fallback if governed_tool is None else governed_tool.definition.name
        log_warning("the fallback %s of %s is not registered, or is a write", name, request.tool.name)
        return None
    tool, raw_arguments = governed_tool.definition, request.raw_arguments
    if not tool.signature.parameters.takes_any_keyword:
        accepted_names = tool.signature.argument_names
        raw_arguments = {name: value for name, value in raw_arguments.items() if name in accepted_names}
        dropped_names = request.raw_arguments.keys() - raw_arguments.keys()
        # Without one of its arguments, such as an amount, it would be a different write.
        if request.tool.is_write and not dropped_names.isdisjoint(request.arguments):
            return None
    try:
        fallback_request = CallRequest(governed_tool, raw_arguments, request.key, request.run)
        # The allow-list applies only to a fallback that is referenced by name.
        authorize_request(fallback_request, None if fallback is governed_tool else context.allow)
        await check_business_rules(fallback_request, runtime)
        level = tool.approval(fallback_request.kwargs) if callable(tool.approval) else tool.approval
        is_approved = APPROVAL_LEVELS.index(level) <= APPROVAL_LEVELS.index(approved_level)
    except CallRejectedError:
        return None
    except Exception:
        log_check_failure(tool.name)
        return None
    return fallback_request if is_approved else None
