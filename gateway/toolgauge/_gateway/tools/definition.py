"""`Tool`: a function and its options, validated and with every default filled in."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, Unpack

from toolgauge._gateway.concurrency.job import is_async_callable
from toolgauge._gateway.serialization import to_jsonable
from toolgauge._gateway.tools.options import (
    DEFAULT_RETRIES,
    DEFAULT_THREAD_LIMIT,
    DEFAULT_TIMEOUT_SECONDS,
    MAX_RETRIES,
    ToolOptions,
    to_tuple,
    validate_option_values,
)
from toolgauge._gateway.tools.signature import ToolSignature
from toolgauge._gateway.validation.annotations import resolve_annotations
from toolgauge._gateway.validation.validators import create_validator
from toolgauge._introspection.business_keys import list_key_paths
from toolgauge._introspection.fingerprints import compute_function_fingerprint
from toolgauge._introspection.side_effects import infer_side_effect
from toolgauge.event import SideEffect


class Tool:
    """A tool's definition, which never changes. `Gateway.tool` creates it and `Gateway.tools` lists it.

    Each option is an attribute of the same name, with its default filled in. The exceptions are `inject`,
    which is in `signature.injected`, and `idempotency_key`, which is `key_rule`.

    Args:
        function: A sync or async function that takes its arguments by name.
        name: Defaults to the function's name.
        version: Defaults to a fingerprint of the function's code and input schema.
        description: Defaults to the function's docstring.
        input_schema: A JSON Schema or a pydantic model. Defaults to the function's signature.
        output_schema: A type or a JSON Schema. A result that does not match is an `invalid_output` error.
        examples: The arguments of sample calls, shown to the model.
        side_effect: `read`, `write_low` or `write_high`. An option or a parameter that only a write has
            implies `write_low`. Otherwise the tool is treated as a read that is not retried.
        errors: Error codes, each mapped to advice that is added to the hint.
        inject: The parameters that come from the run, like those whose default is `injected()`.
        mask: Whether to mask secrets in the value that the model sees. Defaults to True.
        scopes: The scopes that the run must have.
        field_rules: Dotted argument paths, each mapped to the scope required to set the field, its
            permitted values, or a predicate.
        rules: Functions of the arguments that return None or True to allow the call, and a reason or
            False to reject it.
        approval: `"user"`, `"admin"`, None, or a function of the arguments that returns one of those.
            Defaults to `"user"` for `write_high`.
        business_key: The arguments that identify the business action: a path, several, or a function.
        idempotency_key: The rule that derives a write's key, in the same forms as `business_key`.
        idempotent: Whether running the write twice has the effect of running it once.
        single_request: Whether the tool sends one request, with no client retries and no redirects, so
            that a refusal of that request proves that nothing was written.
        wait_in_flight: The seconds that a repeat waits for a running call with its key. Defaults to 0.
        confirm: A function of the key and the arguments that resolves an unknown outcome. It returns
            the result or True if the write took effect, False if it did not, and None if it cannot tell.
        confirm_after: The seconds after an attempt before False from `confirm` counts. Defaults to 60.
        timeout: The seconds for one attempt: by default 10, 30 or 60, by side effect. With None, the
            function runs in the caller's thread or task.
        retries: The maximum number of retries: by default 2, 1 or 0, by side effect.
        backoff: The base delay between attempts, in seconds. Defaults to 0.2.
        max_wait: The total seconds that a call may spend in queues and backoff. Defaults to 10.
        rate_limit: `(calls, seconds)`.
        concurrency: The maximum number of concurrent calls. Defaults to 64 for a tool that needs threads.
        breaker: The circuit breaker's `(consecutive failures, cooldown seconds)`, or None to disable it.
            Defaults to `(5, 30)`.
        fallbacks: The tool names or functions to try, in order, when the tool is unavailable.
        polls: Whether identical repeated calls are expected, which disables loop detection.
        cost: What one call counts for in a plan's `max_cost`. Defaults to 1.
        classify: A function of the returned value that returns an error code or a `Failure`, False for
            a success, or None to apply the default rules.
        classify_error: Like `classify`, for a raised exception.

    Attributes:
        options: Only the options that were passed.
        signature: The function's parameters, matched with `input_schema`.
        is_write: Whether calls need an idempotency key.
        declared_side_effect: `side_effect`, or None if it was neither declared nor implied.
        reported_side_effect: The side effect in events. An adapter may take it from an MCP annotation.
        function_name: The function's name, if it differs from `name`.

    Raises:
        TypeError: `function` cannot be a tool, or an option is unknown or has the wrong type.
        ValueError: An option's value is invalid.
    """

    def __init__(self, function: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        validate_option_values(options)
        _validate_function(function)
        named_function = function.func if isinstance(function, partial) else function
        function_name: str = getattr(named_function, "__name__", type(named_function).__name__)
        self.options = options
        self.function = function
        self.is_async = is_async_callable(function)
        self.name = options.get("name") or function_name
        self.function_name = None if self.name == function_name else function_name
        self.description = options.get("description") or inspect.getdoc(named_function) or ""
        self.examples: list[dict[str, Any]] = to_jsonable(list(options.get("examples", ())))

        self.signature = signature = ToolSignature(self.name, function, options)
        self.input_schema = signature.input_schema
        output_schema = options.get("output_schema")
        self.output_validator = create_validator(output_schema) if output_schema else None
        version = options.get("version")
        self.version = (
            compute_function_fingerprint(function, self.input_schema) if version is None else str(version)
        )

        takes_key = signature.key_parameter in signature.parameters.names
        self.declared_side_effect = infer_side_effect(options, takes_key=takes_key)
        self.side_effect: SideEffect = self.declared_side_effect or "read"
        self.reported_side_effect = self.declared_side_effect
        self.is_write = self.side_effect != "read"

        # Policy
        self.scopes = frozenset(to_tuple(options.get("scopes", ())))
        self.field_rules = dict(options.get("field_rules", {}))
        self.rules = to_tuple(options.get("rules", ()))
        self.approval = options.get("approval", "user" if self.side_effect == "write_high" else None)
        self.polls = options.get("polls", False)
        self.cost = options.get("cost", 1.0)

        # Idempotency
        self.business_key = options.get("business_key")
        self.key_rule = options.get("idempotency_key")
        self.idempotent = options.get("idempotent", False)
        self.single_request = options.get("single_request", False)
        self.wait_in_flight = options.get("wait_in_flight", 0.0)
        self.confirm = options.get("confirm")
        self.confirm_after = options.get("confirm_after", 60.0)

        # Execution
        self.timeout = options.get("timeout", DEFAULT_TIMEOUT_SECONDS[self.side_effect])
        self.retries = options.get("retries", DEFAULT_RETRIES[self.declared_side_effect])
        self.backoff = options.get("backoff", 0.2)
        self.max_wait = options.get("max_wait", 10.0)
        self.rate_limit = options.get("rate_limit")
        uses_threads = self.timeout is not None and not self.is_async
        self.concurrency = options.get("concurrency", DEFAULT_THREAD_LIMIT if uses_threads else None)
        self.breaker = options.get("breaker", (5, 30.0))
        self.fallbacks = to_tuple(options.get("fallbacks", ()))

        # Results
        self.errors = dict(options.get("errors", {}))
        self.mask = options.get("mask", True)
        self.classify = options.get("classify")
        self.classify_error = options.get("classify_error")

        for path in [*list_key_paths(self.business_key), *list_key_paths(self.key_rule), *self.field_rules]:
            signature.validate_field_path(path)
        if not 0 <= self.retries <= (max_retries := MAX_RETRIES[self.side_effect]):
            raise ValueError(
                f"retries of a {self.side_effect} tool must be from 0 to {max_retries}, not {self.retries}"
            )

    @property
    def output_schema(self) -> dict[str, Any] | None:
        """The JSON Schema of the tool's result, or None if it declares none."""
        return None if self.output_validator is None else self.output_validator.to_json_schema()

    @cached_property
    def return_type(self) -> Any:
        """The type that a replayed value is converted to."""
        try:
            return resolve_annotations(self.function, ["return"])["return"]
        except (KeyError, NameError):
            output_schema = self.options.get("output_schema")
            return Any if output_schema is None or isinstance(output_schema, Mapping) else output_schema

    def __repr__(self) -> str:
        return f"Tool({self.name!r}, version={self.version!r}, side_effect={self.side_effect!r})"


def _validate_function(function: object) -> None:
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"a tool must be a function, not {function!r}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            "a tool must not be a generator function, whose body runs after the call has returned. "
            "Return a list instead."
        )
