"""The configuration and the repositories that all calls through one gateway share."""

from dataclasses import dataclass, field

from toolgauge._gateway.approvals.repository import ApprovalRepository
from toolgauge._gateway.execution.context import ExecutionContext
from toolgauge._gateway.idempotency.lease import LeaseRenewer
from toolgauge._gateway.idempotency.repository import IdempotencyRepository
from toolgauge._gateway.idempotency.scopes import KeyScope, create_scope
from toolgauge._gateway.tools.governed_tool import ToolState
from toolgauge._setup import get_origin, is_origin_from_setup


@dataclass(kw_only=True, slots=True, eq=False)
class GatewayContext(ExecutionContext):
    repository: IdempotencyRepository
    lease_renewer: LeaseRenewer
    approvals: ApprovalRepository
    max_steps: int | None
    max_repeats: int | None
    # These override the service and the environment from `setup()`.
    service: str | None
    environment: str | None
    # By tool name and limits. Frameworks often rebuild their tools for each request, and a limiter or a
    # circuit breaker must outlive them.
    external_tool_states: dict[tuple[str, str], ToolState] = field(default_factory=dict)

    def get_scope(self) -> KeyScope:
        """Return the current scope of keys and approvals, which a later `setup()` call may change."""
        service, environment = get_origin()
        return create_scope(
            self.service or service,
            self.environment or environment,
            is_origin_from_setup(),
            bool(self.service),
            bool(self.environment),
        )
