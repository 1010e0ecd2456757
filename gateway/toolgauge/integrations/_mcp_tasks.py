"""Track MCP background tasks, for which `tools/call` returns a handle and `tasks/get` returns the outcome.

The submission is recorded as `interrupted`, and a write's key stays held. When a poll shows that the task
has ended, its outcome is recorded as the call, and a success settles the key.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

from toolgauge._core.classification.failure import Classifier, Failure
from toolgauge._core.classification.results import classify_value
from toolgauge._core.internal_errors import log_internal_error, log_warning
from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._gateway.concurrency.runtime import ASYNC_RUNTIME
from toolgauge._gateway.external import set_write_active_until, settle_write
from toolgauge._gateway.idempotency.records import Write
from toolgauge._gateway.idempotency.stores.protocol import StoreError
from toolgauge._tracing.call_identity import compute_call_identity
from toolgauge._tracing.tool_call import CallRecorder
from toolgauge.integrations._adapter import Adapter
from toolgauge.integrations._bounded_dict import BoundedDict
from toolgauge.integrations._invocation import Invocation
from toolgauge.integrations._mcp_invocation import TaskSubmitted, extract_result_value, parse_tool_result
from toolgauge.providers._reply import get_field

POLL_METHOD: Final = "tasks/get"
_FINAL_STATUSES: Final = ("completed", "failed", "cancelled")
# For a task whose handle has no `ttlMs`.
_DEFAULT_TTL_SECONDS: Final = 86_400.0


@dataclass(slots=True)
class _PendingTask:
    recorder: CallRecorder  # Started at submission, in the caller's run.
    write: Write | None
    classifier: Classifier | None


class TaskTracker:
    """Makes the calls of one server or client session, and tracks those that become tasks."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._pending_tasks: BoundedDict[_PendingTask] = BoundedDict()

    async def call_tool(self, invocation: Invocation) -> Any:
        """Make the call, and return its response or its task handle."""
        try:
            return await self._adapter.acall_tool(invocation)
        except TaskSubmitted as submission:
            handle, error = submission.handle, submission.error
        try:
            await self._register_task(invocation, handle)
        except Exception:
            log_internal_error()
        if error is not None:
            raise error
        return handle

    async def record_poll(self, params: Any, response: Any) -> None:
        """Record the outcome if `response`, to a `tasks/get` with `params`, shows that the task has ended."""
        try:
            if get_field(response, "status") not in _FINAL_STATUSES:
                return
            if (task := self._pending_tasks.pop(get_field(params, "taskId", "task_id"), None)) is not None:
                await self._finish_task(task, response)
        except Exception:
            log_internal_error()

    async def _register_task(self, invocation: Invocation, handle: Any) -> None:
        if (
            task_id := get_field(handle, "taskId", "task_id")
        ) is not None and invocation.recorder is not None:
            recorder = CallRecorder(invocation.tool.name)
            recorder.attributes.update(invocation.recorder.attributes)
            recorder.arguments = invocation.arguments
            recorder.has_secret = compute_call_identity(invocation.arguments).has_secret
            classifier = invocation.tool.options.get("classify")
            self._pending_tasks[task_id] = _PendingTask(recorder, invocation.write, classifier)
        ttl_ms = get_field(handle, "ttlMs", "ttl_ms")
        ttl_seconds = ttl_ms / 1000 if isinstance(ttl_ms, int | float) else _DEFAULT_TTL_SECONDS
        # While the task may still run, a `confirm` function that finds no write must not release the key.
        await self._update_write(set_write_active_until, invocation.write, time.time() + ttl_seconds)

    async def _finish_task(self, task: _PendingTask, response: Any) -> None:
        status, result = get_field(response, "status"), get_field(response, "result")
        if status == "completed" and result is not None:
            value = extract_result_value(parse_tool_result(result) if isinstance(result, Mapping) else result)
            failure = classify_value(value, task.classifier)
        else:
            value, failure = None, _create_task_failure(status, response)
        if failure is None:
            task.recorder.finish_with_result(value, lambda _: False)  # It is classified already.
            await self._update_write(partial(settle_write, by="task"), task.write, value)
        else:
            task.recorder.set_fields(outcome_unknown=True if task.write else None)
            task.recorder.finish_with_failure(failure)
            # Cancellation is cooperative, so a cancelled task may still be running.
            if status != "cancelled":
                await self._update_write(set_write_active_until, task.write, time.time())

    async def _update_write(self, update: Callable[..., None], write: Write | None, value: object) -> None:
        """Run the blocking `update(gateway, write, value)` in a thread, if the call is a governed write."""
        if write is None or self._adapter.gateway is None:
            return
        try:
            await ASYNC_RUNTIME.run_blocking(update, self._adapter.gateway, write, value)
        except StoreError as error:
            log_warning("the key of an MCP task could not be updated, and stays held: %s", error)


def _create_task_failure(status: str, response: Any) -> Failure:
    error_message = get_field(get_field(response, "error"), "message")
    message = shorten_message(error_message or get_field(response, "statusMessage", "status_message") or "")
    if status == "cancelled":
        return Failure("cancelled", "task_cancelled", message)
    return Failure("error", "task_failed", message)
