"""Running several tool calls as a dependency graph, in which a step can use an earlier step's output."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from toolgauge._gateway.batch import BatchBudget, BatchEntry, run_batch, run_batch_entries
from toolgauge._gateway.concurrency.runtime import ASYNC_RUNTIME, SYNC_RUNTIME, Runtime, run_coroutine_sync
from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.result import Proposal, Result
from toolgauge._gateway.serialization import to_jsonable
from toolgauge._gateway.validation.validators import JsonSchemaValidator

__all__ = ["Output", "Plan", "PlanError", "PlanResult"]

MergeFunction = Callable[[dict[str, Any]], Any]


class PlanError(ValueError):
    """The plan has a cycle, or names an unknown step or tool. None of its steps has run."""


@dataclass(frozen=True)
class Output:
    """A placeholder, anywhere in a step's arguments, for the value of an earlier step.

    Attributes:
        step: The earlier step's name.
        path: The dotted keys, indexes and attributes of a part of the value, such as `"items.0.sku"`.
    """

    step: str
    path: str = ""


@dataclass
class PlanResult:
    """The outcome of a plan. `plan_result[step]` is that step's `Result`.

    Attributes:
        results: Each step's result, in the plan's order.
        skipped: The steps that were not called, because a dependency failed or lacked an output.
        reasons: Why each step ran serially or concurrently.
    """

    results: dict[str, Result]
    skipped: list[str]
    reasons: dict[str, str]
    _merge: MergeFunction | None = field(repr=False)

    @property
    def ok(self) -> bool:
        """Whether every step succeeded or was degraded."""
        return all(result.ok for result in self.results.values())

    @cached_property
    def value(self) -> Any:
        """The plan's `merge` of the values by step, or that dict itself. None unless `ok`.

        It is computed on first access, so an exception from `merge` loses no result.
        """
        if not self.ok:
            return None
        return (self._merge or dict)({name: result.value for name, result in self.results.items()})

    def __getitem__(self, step: str) -> Result:
        return self.results[step]


class Plan:
    """A graph of tool calls. A step waits for the steps whose `Output` it uses, and for those in `after`.

    The steps that become ready together are a stage. A stage runs concurrently only if its steps are all
    reads, the plan has a `merge`, and the stage is within `concurrency` and `max_cost`.

    Args:
        steps: Each step's name, mapped to its call.
        after: Step names, each mapped to the steps that must succeed before it, though it uses no output.
        merge: Computes `PlanResult.value` from the values by step. `dict` keeps them as they are.
        concurrency: The maximum number of steps in a concurrent stage.
        max_cost: The maximum sum of the tools' `cost` in a concurrent stage, or None for no limit.

    Raises:
        TypeError: `steps` or `merge` has the wrong type.
        ValueError: `concurrency` or `max_cost` is not positive.
        PlanError: The steps form a cycle, or a dependency names an unknown step.
    """

    def __init__(
        self,
        steps: Mapping[str, Proposal],
        *,
        after: Mapping[str, str | Iterable[str]] | None = None,
        merge: MergeFunction | None = None,
        concurrency: int = 8,
        max_cost: float | None = None,
    ) -> None:
        if not isinstance(steps, Mapping) or not all(isinstance(step, Proposal) for step in steps.values()):
            raise TypeError("steps must be a dict of names to toolgauge.Proposal")
        if merge is not None and not callable(merge):
            raise TypeError(f"merge must be a function of the values by step, such as dict, not {merge!r}")
        self._steps, self._merge, self._budget = dict(steps), merge, BatchBudget(concurrency, max_cost)
        self._dependencies = {name: _list_referenced_steps(step.arguments) for name, step in steps.items()}
        for name, dependencies in (after or {}).items():
            if name not in steps:
                raise PlanError(f"`after` names the unknown step {name!r}")
            self._dependencies[name] += [dependencies] if isinstance(dependencies, str) else dependencies
        self._stages = _compute_stages(self._dependencies)

    def run(self, gateway: Gateway) -> PlanResult:
        """Run the steps. A step whose dependency fails is skipped, and nothing is rolled back.

        Args:
            gateway: The gateway that governs each call.

        Returns:
            The result of every step.

        Raises:
            PlanError: A step names a tool that `gateway` does not have.
        """
        return run_coroutine_sync(self._run_stages(gateway, SYNC_RUNTIME))

    async def arun(self, gateway: Gateway) -> PlanResult:
        """The asyncio form of `run`, with the same argument, result and exceptions."""
        return await self._run_stages(gateway, ASYNC_RUNTIME)

    async def _run_stages(self, gateway: Gateway, runtime: Runtime) -> PlanResult:
        for name, step in self._steps.items():
            if gateway.tools.find(step.tool, step.version) is None:
                version_suffix = "" if step.version is None else f" at version {step.version}"
                raise PlanError(f"step {name!r} calls the unknown tool {step.tool!r}{version_suffix}")
        results: dict[str, Result] = {}
        reasons: dict[str, str] = {}
        skipped_steps = []
        for stage in self._stages:
            entries_by_step = {}
            for name in stage:
                try:
                    entries_by_step[name] = BatchEntry(self._build_proposal(gateway, name, results))
                except _StepSkippedError as error:
                    results[name] = error.to_result(self._steps[name])
                    skipped_steps.append(name)
            stage_results, reason = await self._run_stage(gateway, runtime, list(entries_by_step.values()))
            results.update(zip(entries_by_step, stage_results, strict=True))
            if reason:
                reasons |= dict.fromkeys(entries_by_step, reason)
        return PlanResult({name: results[name] for name in self._steps}, skipped_steps, reasons, self._merge)

    async def _run_stage(
        self, gateway: Gateway, runtime: Runtime, entries: list[BatchEntry]
    ) -> tuple[list[Result], str | None]:
        if len(entries) == 1 and len(self._steps) > 1:
            reason = "serial: the other steps come before or after it"
            return await run_batch_entries(gateway, runtime, entries, reason), reason
        return await run_batch(gateway, runtime, entries, self._budget, can_merge=self._merge is not None)

    def _build_proposal(self, gateway: Gateway, name: str, results: dict[str, Result]) -> Proposal:
        """Return the step `name` with each `Output` resolved, or raise `_StepSkippedError`."""
        step = self._steps[name]
        for dependency in self._dependencies[name]:
            if not (result := results[dependency]).ok:
                raise _StepSkippedError("dependency_failed", f"step {dependency} ended as {result.status}")
        tool = gateway.tools.find(step.tool, step.version)
        requires_json = tool is not None and isinstance(tool.signature.validator, JsonSchemaValidator)

        def resolve_output(output: Output) -> Any:
            value = _get_value_at_path(results[output.step].value, output)
            return to_jsonable(value) if requires_json else value

        arguments = _replace_outputs(step.arguments, resolve_output)
        return replace(step, arguments=arguments, step_id=step.step_id or name)


class _StepSkippedError(Exception):
    """A step cannot be called. It emits no event, which would count against a tool that never ran."""

    def __init__(self, code: str, reason: str) -> None:
        self.code, self.reason = code, reason

    def to_result(self, step: Proposal) -> Result:
        hint = f"{step.tool} was not called, because {self.reason}."
        return Result("cancelled", None, self.code, hint, step.tool, call_id=step.call_id, message=hint)


def _compute_stages(dependencies_by_step: dict[str, list[str]]) -> list[list[str]]:
    """Return the groups of steps that become ready together, each in the plan's order."""
    for name, dependencies in dependencies_by_step.items():
        for dependency in dependencies:
            if dependency not in dependencies_by_step:
                raise PlanError(f"step {name!r} needs the unknown step {dependency!r}")
    sorter = TopologicalSorter(dependencies_by_step)
    try:
        sorter.prepare()
    except CycleError as error:
        raise PlanError(f"the steps form a cycle: {' -> '.join(map(str, error.args[1]))}") from None
    index_by_step = {name: index for index, name in enumerate(dependencies_by_step)}
    stages = []
    while stage := sorted(sorter.get_ready(), key=index_by_step.__getitem__):
        stages.append(stage)
        sorter.done(*stage)
    return stages


def _list_referenced_steps(arguments: object) -> list[str]:
    step_names: list[str] = []
    _replace_outputs(arguments, lambda output: step_names.append(output.step))
    return step_names


def _replace_outputs(value: Any, resolve_output: Callable[[Output], Any]) -> Any:
    """Return a copy of `value` with each `Output`, at any depth, replaced by `resolve_output(output)`."""
    if isinstance(value, Output):
        return resolve_output(value)
    if isinstance(value, Mapping):
        return {name: _replace_outputs(item, resolve_output) for name, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(_replace_outputs(item, resolve_output) for item in value)
    return value


def _get_value_at_path(value: Any, output: Output) -> Any:
    for segment in output.path.split(".") if output.path else ():
        try:
            if isinstance(value, Mapping):
                value = value[segment]
            elif isinstance(value, Sequence) and segment.lstrip("-").isdigit() and not isinstance(value, str):
                value = value[int(segment)]
            # A model may supply the path, so it must not reach private attributes or methods.
            elif segment.startswith("_") or callable(value := getattr(value, segment)):
                raise AttributeError(segment)
        except (LookupError, AttributeError, ValueError):
            reason = f"the value of step {output.step} has no {output.path}"
            raise _StepSkippedError("missing_output", reason) from None
    return value
