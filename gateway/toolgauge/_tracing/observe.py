"""`observe`: a decorator that records each call of a function without changing its behavior."""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import partial, update_wrapper
from types import CoroutineType
from typing import Any, TypeVar, cast, overload

from toolgauge._core.classification.exceptions import classify_exception
from toolgauge._core.classification.failure import Classifier
from toolgauge._core.internal_errors import log_internal_error
from toolgauge._introspection.business_keys import BusinessKey, list_key_paths
from toolgauge._introspection.fingerprints import compute_function_fingerprint
from toolgauge._introspection.side_effects import infer_side_effect
from toolgauge._introspection.signatures import FunctionParameters
from toolgauge._tracing.call_identity import CallIdentity, compute_call_identity
from toolgauge._tracing.run import current_run
from toolgauge._tracing.tool_call import CallRecorder
from toolgauge.event import SideEffect

F = TypeVar("F", bound="Callable[..., Any] | classmethod[Any, ..., Any]")
_Args = tuple[Any, ...]
_Kwargs = dict[str, Any]


@overload
def observe(
    function: str | None = None,
    /,
    *,
    name: str | None = None,
    version: str | None = None,
    side_effect: SideEffect | None = None,
    business_key: BusinessKey | None = None,
    classify: Classifier | None = None,
) -> Callable[[F], F]: ...
@overload
def observe(
    function: F,
    /,
    *,
    name: str | None = None,
    version: str | None = None,
    side_effect: SideEffect | None = None,
    business_key: BusinessKey | None = None,
    classify: Classifier | None = None,
) -> F: ...
def observe(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    version: str | None = None,
    side_effect: SideEffect | None = None,
    business_key: BusinessKey | None = None,
    classify: Classifier | None = None,
) -> Any:
    """Record each call of a function, method or generator, sync or async, as one event.

    Use it as `@observe`, `@observe("name")` or `@observe(...)`, below a framework's own decorator. The
    function's signature, results and exceptions are unchanged. Arguments and results are sent only as
    digests. A generator's call lasts from its first item to its end.

    Args:
        function: The function to wrap, or the tool's name.
        name: The tool's name. Defaults to the function's name.
        version: The tool's version. Defaults to a fingerprint of its code, docstring and argument types.
        side_effect: "read", "write_low" or "write_high". Only writes are checked for duplicates. Defaults
            to "write_low" if `business_key` is set, and otherwise to unknown.
        business_key: Identifies a write that must happen only once: an argument's name, a dotted path such
            as "order.id", a sequence of those, or a function that takes the arguments as a dict.
        classify: Takes the function's result. Returns an error code or a `Failure` for a failure, False
            for a success, or None to apply the default rules.

    Returns:
        The wrapped function, or a decorator if no function was passed.

    Raises:
        TypeError: The decorated object is a class, or is not callable.
        ValueError: `side_effect` is invalid, or `business_key` names an unknown parameter.
    """
    side_effect = infer_side_effect({"side_effect": side_effect, "business_key": business_key})
    if isinstance(function, str):
        function, name = None, function

    def wrap_target(target: Any) -> Any:
        if isinstance(target, staticmethod | classmethod):
            return type(target)(wrap_target(target.__func__))
        if isinstance(target, type) or not callable(target):
            raise TypeError(
                f"observe takes a function, not {target!r}. Put it below a framework's own decorator."
            )
        if is_observe_wrapper(target):
            target = target.__wrapped__  # A second wrapper would record each call twice.
        return _create_wrapper(ObservedFunction(target, name, version, side_effect, business_key, classify))

    return wrap_target if function is None else wrap_target(function)


def is_observe_wrapper(function: object) -> bool:
    """Return whether `observe` returned `function`. Another decorator's copy of its attributes is not one."""
    return function is not None and getattr(function, "_toolgauge_wrapper", None) is function


def get_observed_function(function: object) -> "ObservedFunction | None":
    """Return the options that `observe` was given for `function`, or for a function that it wraps."""
    return getattr(function, "_toolgauge_observed", None)


class ObservedFunction:
    """A function and its `observe` options, with the defaults applied."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None,
        version: str | None,
        side_effect: SideEffect | None,
        business_key: BusinessKey | None,
        classify: Classifier | None,
    ) -> None:
        unwrapped = function.func if isinstance(function, partial) else function
        original_name: str = getattr(unwrapped, "__name__", type(unwrapped).__name__)
        self.function = function
        self.original_name = original_name
        self.name = name or original_name
        # Sent only if it differs from the tool's name.
        self.function_name = None if self.name == original_name else original_name
        self.version = compute_function_fingerprint(function) if version is None else str(version)
        self.side_effect = side_effect
        self.business_key = business_key
        self.classify = classify
        self.parameters = parameters = FunctionParameters(function)
        self._injected_names = [*parameters.injected_names, *filter(None, [parameters.receiver_name])]
        for path in list_key_paths(business_key):
            if path.partition(".")[0] not in parameters.names and not parameters.takes_any_keyword:
                parameter_list = ", ".join(parameters.names)
                raise ValueError(
                    f"business_key {path!r} is not an argument of {original_name}({parameter_list})"
                )

    def start_call(self, args: _Args, kwargs: _Kwargs) -> CallRecorder:
        arguments = None
        try:
            arguments = self.parameters.bind_arguments(args, kwargs)
            injected = self._extract_injected(arguments) if self._injected_names else None
            identity = compute_call_identity(arguments, self.business_key, injected)
        except Exception:
            log_internal_error()
            identity = CallIdentity()
        call = CallRecorder(
            self.name,
            tool_version=self.version,
            function_name=self.function_name,
            side_effect=self.side_effect,
            business_key=identity.business_key,
            input_digest=identity.input_digest,
        )
        call.arguments, call.has_secret = arguments, identity.has_secret
        return call

    def _extract_injected(self, arguments: _Kwargs) -> _Kwargs:
        """Remove from `arguments`, and return, the receiver and the values that a framework injects."""
        injected = {name: arguments.pop(name) for name in self._injected_names if name in arguments}
        if (name := self.parameters.receiver_name or "") in injected:
            receiver = injected[name]
            if self.side_effect != "read" and (run := current_run()):
                # `alice.pay(5)` and `bob.pay(5)` are two writes, so the digest includes the receiver's
                # index within the run. The entry references the receiver, so that its id is not reused.
                receivers_by_id = run.state.setdefault(self, {})
                receiver_index, _ = receivers_by_id.setdefault(id(receiver), (len(receivers_by_id), receiver))
                if receiver_index:
                    arguments[name] = receiver_index
        return injected

    def record_exception(
        self, call: CallRecorder, error: BaseException, args: _Args, kwargs: _Kwargs
    ) -> None:
        """Finish `call` with `error`. A TypeError from a signature mismatch is the caller's error."""
        if type(error) is TypeError and not self.parameters.accepts_arguments(args, kwargs):
            failure = classify_exception(error)
            call.finish("error", failure.message if failure else None, error_code="invalid_arguments")
        else:
            call.finish_with_exception(error)


def _create_wrapper(tool: ObservedFunction) -> Callable[..., Any]:
    function = tool.function
    is_function = inspect.isroutine(function) or isinstance(function, partial)
    implementation = function if is_function else type(function).__call__
    if inspect.iscoroutinefunction(implementation):
        wrapper = _wrap_coroutine(tool)
    elif inspect.isasyncgenfunction(implementation):
        wrapper = _wrap_async_generator(tool)
    elif inspect.isgeneratorfunction(implementation):
        wrapper = _wrap_generator(tool)
    else:
        wrapper = _wrap_function(tool)
    wrapper.__name__ = wrapper.__qualname__ = tool.original_name
    update_wrapper(wrapper, function)
    cast(Any, wrapper)._toolgauge_wrapper = wrapper
    cast(Any, wrapper)._toolgauge_observed = tool
    return wrapper


def _wrap_function(tool: ObservedFunction) -> Callable[..., Any]:
    def call_observed(*args: Any, **kwargs: Any) -> Any:
        call = tool.start_call(args, kwargs)
        try:
            with call:
                value = tool.function(*args, **kwargs)
        except BaseException as error:
            tool.record_exception(call, error, args, kwargs)
            raise
        if type(value) is CoroutineType:  # An async tool under a sync decorator has not run yet.
            return _await_and_record(tool, call, value)
        call.finish_with_result(value, tool.classify)
        return value

    return call_observed


async def _await_and_record(
    tool: ObservedFunction, call: CallRecorder, coroutine: Coroutine[Any, Any, Any]
) -> Any:
    try:
        with call:
            value = await coroutine
    except BaseException as error:
        _record_coroutine_exception(call, error)
        raise
    call.finish_with_result(value, tool.classify)
    return value


def _record_coroutine_exception(call: CallRecorder, error: BaseException) -> None:
    if isinstance(error, GeneratorExit):  # The coroutine was closed before it returned.
        call.finish("cancelled", error_code="GeneratorExit")
    else:
        call.finish_with_exception(error)


def _wrap_coroutine(tool: ObservedFunction) -> Callable[..., Any]:
    async def call_observed(*args: Any, **kwargs: Any) -> Any:
        call = tool.start_call(args, kwargs)
        try:
            coroutine = tool.function(*args, **kwargs)
        except BaseException as error:
            tool.record_exception(call, error, args, kwargs)
            raise
        return await _await_and_record(tool, call, coroutine)

    return call_observed


def _wrap_generator(tool: ObservedFunction) -> Callable[..., Any]:
    """The call is current only while the generator runs, never across a `yield`."""

    def call_observed(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        call = tool.start_call(args, kwargs)
        try:
            generator = tool.function(*args, **kwargs)
            resume, argument = generator.send, None
            while True:
                try:
                    with call:
                        item = resume(argument)
                except StopIteration as stop:
                    call.finish("success")
                    return stop.value
                try:
                    resume, argument = generator.send, (yield item)
                except BaseException as error:  # Includes `close()`, which throws GeneratorExit.
                    resume, argument = generator.throw, error
        except BaseException as error:
            tool.record_exception(call, error, args, kwargs)
            raise

    return call_observed


def _wrap_async_generator(tool: ObservedFunction) -> Callable[..., Any]:
    async def call_observed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call = tool.start_call(args, kwargs)
        try:
            generator = tool.function(*args, **kwargs)
            step = _create_first_step(generator)
            while True:
                try:
                    with call:
                        item = await step
                except StopAsyncIteration:
                    call.finish("success")
                    return
                try:
                    sent_value = yield item
                except BaseException as error:
                    step = generator.athrow(error)
                else:
                    step = generator.asend(sent_value)
        except BaseException as error:
            tool.record_exception(call, error, args, kwargs)
            raise

    return call_observed


def _create_first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Return the awaitable for the first item, without registering `generator` with the event loop.

    At shutdown the loop would close a registered generator concurrently with its wrapper.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
