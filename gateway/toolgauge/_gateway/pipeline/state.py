"""`CallState`: the inputs of one call, and what the pipeline's steps have produced for it so far."""

from collections.abc import Callable

from toolgauge._gateway.concurrency.runtime import Runtime
from toolgauge._gateway.context import GatewayContext
from toolgauge._gateway.execution.attempt import AttemptOutcome
from toolgauge._gateway.execution.executor import CallExecutor, Handler
from toolgauge._gateway.idempotency.handler import IdempotencyHandler
from toolgauge._gateway.policy.loop_detection import LoopDetector
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.result import CallRejectedError, Proposal, Result
from toolgauge._gateway.tools.governed_tool import GovernedTool
from toolgauge._tracing.tool_call import CallRecorder
from toolgauge.event import Permission


class CallState:
    """The state of one call. The class attributes are defaults, so a plain read sets few of them.

    Args:
        governed_tool: The tool to call. Defaults to the registered tool that `proposal` names.
        handler: Runs in place of the tool's function.
    """

    # Optional inputs, which the caller sets before it runs the call.
    reason_prefix: str | None = None  # Precedes the proposal's reason in the event.
    rejection: CallRejectedError | None = None  # The caller has rejected the call, which is only recorded.
    on_abort: Callable[[BaseException], None] | None = None  # Called before an exception is classified.

    # Set when the call starts. A dry run has none of these.
    recorder: CallRecorder | None = None
    loop_detector: LoopDetector | None = None
    step_number = 0  # 0 outside a run.

    # Set by admission.
    request: CallRequest | None = None
    permission: Permission | None = None
    approved_by: str | None = None
    idempotency: IdempotencyHandler | None = None
    has_claimed_key = False

    # Set by execution.
    outcome: AttemptOutcome | None = None
    write_result: Result | None = None  # Still the call's result if it is cancelled while storing it.

    def __init__(
        self,
        context: GatewayContext,
        runtime: Runtime,
        proposal: Proposal,
        governed_tool: GovernedTool | None = None,
        handler: Handler | None = None,
    ) -> None:
        self.context, self.runtime, self.proposal = context, runtime, proposal
        self.call_id = proposal.call_id
        self.governed_tool = governed_tool or context.tools.find_governed(proposal.tool, proposal.version)
        self.tool = None if self.governed_tool is None else self.governed_tool.definition
        self.executor = CallExecutor(context, runtime, proposal.priority, handler)
