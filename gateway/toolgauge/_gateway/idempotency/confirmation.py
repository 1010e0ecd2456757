"""Calling a tool's `confirm` function, which checks whether a write with an unknown outcome took effect."""

from functools import partial
from typing import Literal

from toolgauge._core.classification.results import classify_value
from toolgauge._core.internal_errors import log_warning
from toolgauge._gateway.concurrency.clock import Clock
from toolgauge._gateway.concurrency.job import BackgroundJob, is_async_callable
from toolgauge._gateway.concurrency.runtime import Runtime
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.result import Result
from toolgauge._gateway.tools.options import DEFAULT_TIMEOUT_SECONDS


async def call_confirm_function(
    request: CallRequest, key: str, runtime: Runtime, clock: Clock
) -> Result | Literal[False] | None:
    """Check the write that was made under `key` with the arguments of `request`.

    Returns:
        The write's result if it took effect, False if it was not found, and None if that is undetermined.
    """
    tool, state = request.tool, request.governed_tool.state
    if tool.confirm is None or not state.confirm_limiter.try_acquire_slot(clock.now()):
        return None
    arguments = request.kwargs
    if key != request.key and tool.signature.key_parameter:
        arguments = arguments | {tool.signature.key_parameter: key}
    started_job = None
    try:
        job = BackgroundJob(partial(tool.confirm, key, arguments))
        runtime.start_job(job, is_async_callable(tool.confirm))
        started_job = job
        await runtime.wait_for_future(job.future, DEFAULT_TIMEOUT_SECONDS["read"])
        value, error = job.future.result(timeout=0)
        if isinstance(error, Exception):
            raise error
        if value is False:
            return False
        # An empty search result, or an error returned as a value, proves nothing.
        if not value or classify_value(value, tool.classify):
            return None
        return Result("success", None if value is True else value)
    except Exception as error:
        log_warning("a confirm function failed with %s", type(error).__name__)
        return None
    finally:
        if started_job is not None:
            started_job.cancel()
        state.confirm_limiter.release_slot(started_job)
