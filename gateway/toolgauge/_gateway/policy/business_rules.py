"""Evaluating a tool's `rules`, which are the application's own sync or async checks of a call."""

from toolgauge._gateway.concurrency.runtime import Runtime
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.result import CallRejectedError


async def check_business_rules(request: CallRequest, runtime: Runtime) -> None:
    """Raise `CallRejectedError` at the first rule that returns neither None nor True."""
    for rule in request.tool.rules:
        verdict = await runtime.resolve_awaitable(rule(request.kwargs))
        if verdict is not None and verdict is not True:
            reason = verdict if isinstance(verdict, str) else None
            message = reason or f"The rule {getattr(rule, '__name__', '')} does not allow this call."
            raise CallRejectedError(
                "business_rule", message, "Do not repeat it unchanged; tell the user why."
            )
