"""Tool-call observability for LLM agents: the SDK that an agent imports."""

from importlib import import_module
from typing import TYPE_CHECKING

from toolgauge._core.worker_processes import register_worker_setup as _register_worker_setup

if TYPE_CHECKING:
    from toolgauge._core.classification.failure import Failure as Failure
    from toolgauge._core.redaction.keys import redact_key as redact_key
    from toolgauge._gateway.approvals.records import Approval as Approval
    from toolgauge._gateway.execution.write_progress import mark_effect as mark_effect
    from toolgauge._gateway.gateway import Gateway as Gateway
    from toolgauge._gateway.idempotency.records import Write as Write
    from toolgauge._gateway.idempotency.stores.protocol import StoreError as StoreError
    from toolgauge._gateway.result import CallFailed as CallFailed
    from toolgauge._gateway.result import Proposal as Proposal
    from toolgauge._gateway.result import Result as Result
    from toolgauge._gateway.result import ToolError as ToolError
    from toolgauge._gateway.tools.definition import Tool as Tool
    from toolgauge._gateway.tools.signature import injected as injected
    from toolgauge._setup import flush as flush
    from toolgauge._setup import setup as setup
    from toolgauge._tracing.grading import record_outcome as record_outcome
    from toolgauge._tracing.join import join as join
    from toolgauge._tracing.observe import observe as observe
    from toolgauge._tracing.run import Run as Run
    from toolgauge._tracing.run import current_run as current_run
    from toolgauge._tracing.run import run as run

# Each exported name, and the module that is imported on its first use. The `toolgauge` command imports this
# package at every start, and needs none of them.
_MODULES = {
    "Approval": "_gateway.approvals.records",
    "CallFailed": "_gateway.result",
    "Failure": "_core.classification.failure",
    "Gateway": "_gateway.gateway",
    "Proposal": "_gateway.result",
    "Result": "_gateway.result",
    "Run": "_tracing.run",
    "StoreError": "_gateway.idempotency.stores.protocol",
    "Tool": "_gateway.tools.definition",
    "ToolError": "_gateway.result",
    "Write": "_gateway.idempotency.records",
    "current_run": "_tracing.run",
    "flush": "_setup",
    "injected": "_gateway.tools.signature",
    "join": "_tracing.join",
    "mark_effect": "_gateway.execution.write_progress",
    "observe": "_tracing.observe",
    "record_outcome": "_tracing.grading",
    "redact_key": "_core.redaction.keys",
    "run": "_tracing.run",
    "setup": "_setup",
}


def _set_up_worker() -> None:
    from toolgauge._setup import apply_parent_settings

    apply_parent_settings()


# Registered here, because a spawned worker may record calls without ever importing `setup`.
_register_worker_setup(_set_up_worker)

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
