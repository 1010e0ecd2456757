"""Running several independent calls: concurrently where that is safe, and otherwise in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from toolgauge._gateway.concurrency.runtime import Runtime
from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.pipeline.runner import run_call
from toolgauge._gateway.pipeline.state import CallState
from toolgauge._gateway.result import CallRejectedError, Proposal, Result
from toolgauge._gateway.tools.options import require_positive


@dataclass(frozen=True)
class BatchBudget:
    """The maximum number of calls in a concurrent batch, and the maximum sum of their tools' `cost`."""

    concurrency: int
    max_cost: float | None

    def __post_init__(self) -> None:
        require_positive(concurrency=self.concurrency or 0, max_cost=self.max_cost)


class BatchEntry(NamedTuple):
    proposal: Proposal
    rejection: CallRejectedError | None = None  # If set, the call is only recorded.


async def run_batch(
    gateway: Gateway, runtime: Runtime, entries: Sequence[BatchEntry], budget: BatchBudget, *, can_merge: bool
) -> tuple[list[Result], str | None]:
    """Run `entries`, concurrently if they are reads within `budget` and their results can be merged.

    Returns:
        The results in order, and the reason for running them serially or concurrently, which is also
        recorded in their events. The reason is None for a single entry.
    """
    if len(entries) <= 1:
        return await run_batch_entries(gateway, runtime, entries, None), None
    proposals = [entry.proposal for entry in entries if entry.rejection is None]
    serial_reason = _find_serial_reason(gateway, proposals, budget, can_merge)
    reason = f"serial: {serial_reason}" if serial_reason else f"parallel: {len(proposals)} independent reads"
    results = await run_batch_entries(gateway, runtime, entries, reason, is_concurrent=not serial_reason)
    return results, reason


async def run_batch_entries(
    gateway: Gateway,
    runtime: Runtime,
    entries: Sequence[BatchEntry],
    reason: str | None,
    *,
    is_concurrent: bool = False,
) -> list[Result]:
    """Run `entries` and return their results in order. `reason` is recorded in each event."""
    states = []
    for entry in entries:
        state = CallState(gateway.context, runtime, entry.proposal)
        state.reason_prefix, state.rejection = reason, entry.rejection
        states.append(state)
    if is_concurrent:
        return await runtime.run_concurrently([partial(run_call, state) for state in states])
    return [await run_call(state) for state in states]


def _find_serial_reason(
    gateway: Gateway, proposals: list[Proposal], budget: BatchBudget, can_merge: bool
) -> str | None:
    """Return why `proposals` must run serially, or None if they may run concurrently."""
    tools = [tool for proposal in proposals if (tool := gateway.tools.find(proposal.tool, proposal.version))]
    if write_tool := next((tool for tool in tools if tool.is_write), None):
        return f"{write_tool.name} is a write"
    if len(tools) < 2:
        return "the other calls were refused"
    # Such a tool may use an object that is bound to its thread, such as a SQLite connection.
    if inline_tool := next((tool for tool in tools if tool.timeout is None and not tool.is_async), None):
        return f"{inline_tool.name} runs in the caller's thread"
    if not can_merge:
        return "the plan has no merge"
    if len(tools) > budget.concurrency:
        return f"{len(tools)} calls are over the concurrency budget of {budget.concurrency}"
    total_cost = round(sum(tool.cost for tool in tools), 9)
    if budget.max_cost is not None and total_cost > budget.max_cost:
        return f"a cost of {total_cost:g} is over the budget of {budget.max_cost:g}"
    return None
