"""Combine a framework's description of a tool with the options that the application declares for it."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Final, cast

from toolgauge._core.digests.hashing import compute_digest
from toolgauge._core.internal_errors import logger
from toolgauge._gateway.external import ExternalTool, validate_tool_options
from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.tools.governed_tool import is_governed_function
from toolgauge._gateway.tools.options import ToolOptions
from toolgauge._introspection.business_keys import list_key_paths
from toolgauge._introspection.fingerprints import compute_function_fingerprint
from toolgauge._introspection.side_effects import infer_side_effect
from toolgauge._tracing.observe import ObservedFunction, get_observed_function
from toolgauge.event import SideEffect
from toolgauge.integrations._bounded_dict import BoundedDict

# A tool name or glob pattern -> options as for `Gateway.tool`.
Declarations = Mapping[str, ToolOptions]

# The options that apply without a gateway.
_OBSERVE_OPTIONS: Final = {"name", "version", "side_effect", "business_key", "classify"}
# The options that the framework's own tool definition supplies.
_FRAMEWORK_OPTIONS: Final = {"description", "input_schema", "inject", "examples"}
# The options that repeat, replace or abandon an attempt, which is unsafe for an undeclared write.
_RECOVERY_OPTIONS: Final = ("retries", "fallbacks", "timeout")
_VERSION_LENGTH: Final = 12


@dataclass(slots=True)
class ToolSpec:
    """A tool as its framework describes it."""

    name: str
    schema: Mapping[str, Any] | None = None
    description: str | None = None
    function: Callable[..., Any] | None = None
    side_effect_hint: SideEffect | None = None  # From trusted MCP annotations.
    is_prevalidated: bool = field(default=False, kw_only=True)  # The framework validates the arguments first.

    def get_cache_key(self) -> object:
        """Return a value that is equal for equivalent specs, even if the function is a new closure."""
        function = self.function and inspect.unwrap(self.function)
        code = getattr(function, "__code__", type(function))
        return self.schema, self.description, code, self.side_effect_hint


@dataclass(slots=True)
class ResolvedTool:
    """A tool with its effective options."""

    spec: ToolSpec
    options: ToolOptions
    name: str
    version: str | None
    side_effect: SideEffect | None
    external_tool: ExternalTool | None  # None unless the adapter governs the tool.
    is_self_recording: bool  # The function has a toolgauge decorator, and the adapter has nothing to add.


class ToolResolver:
    """Validates the `tools` argument of an adapter, and resolves and caches each tool's options."""

    def __init__(self, gateway: Gateway | None, declarations: Declarations | None) -> None:
        if gateway is not None and not isinstance(gateway, Gateway):
            raise TypeError(f"gateway must be a toolgauge.Gateway or None, got {gateway!r}")
        self._gateway = gateway
        self._declarations = dict(declarations or {})
        # Name -> (cache key, tool). Bounded, since an MCP client receives any name that a model invents.
        self._cache: BoundedDict[tuple[object, ResolvedTool]] = BoundedDict()
        for pattern, options in self._declarations.items():
            if reserved := sorted(options.keys() & _FRAMEWORK_OPTIONS):
                raise TypeError(
                    f"tools[{pattern!r}]: {reserved[0]} cannot be declared; the framework's tool supplies it"
                )
            if gateway is None and (unsupported := sorted(options.keys() - _OBSERVE_OPTIONS)):
                raise TypeError(f"tools[{pattern!r}]: {unsupported[0]} is not an option without a gateway")
            options = self._get_declared_options(pattern)
            validate_tool_options(options)
            if gateway is not None:
                self._build_external_tool(gateway, ToolSpec(pattern), options, pattern, "")

    def validate_tools(self, specs: Collection[ToolSpec], *, is_complete_list: bool = True) -> None:
        """Raise the errors that each tool's first call would, and warn of unmatched declarations."""
        for spec in specs:
            self.resolve_tool(spec)
        names = [spec.name for spec in specs]
        for pattern in self._declarations if is_complete_list and names else ():
            if not any(fnmatchcase(name, pattern) for name in names):
                logger.warning("%r is declared, but matches none of the tools: %s", pattern, ", ".join(names))

    def requires_governance(self, name: str) -> bool:
        """Return whether a call of the tool `name` would bypass a check if it were only observed."""
        if self._gateway is None:
            return False
        return self._gateway.allow is not None or bool(
            self._get_declared_options(name) or self._get_registered_options(ToolSpec(name))
        )

    def should_override(self, previous: "ToolResolver", name: str) -> bool:
        """Return whether to replace `previous` for the tool `name`. Observing never replaces governing."""
        if self._gateway is previous._gateway:
            return bool(self._get_declared_options(name))
        return self._gateway is not None

    def get_cached_tool(self, name: str) -> ResolvedTool | None:
        """Return the tool that was last resolved under `name`."""
        return self._cache.get(name, (None, None))[1]

    def resolve_tool(self, spec: ToolSpec) -> ResolvedTool:
        cache_key = spec.get_cache_key()
        cached_key, tool = self._cache.get(spec.name, (None, None))
        if tool is None or cached_key != cache_key:
            tool = self._build_tool(spec)
            self._cache[spec.name] = cache_key, tool
        return tool

    def _build_tool(self, spec: ToolSpec) -> ResolvedTool:
        declared_options = self._get_declared_options(spec.name)
        is_gateway_tool = is_governed_function(spec.function)
        if is_gateway_tool and declared_options:
            raise ValueError(f"{spec.name} is decorated with Gateway.tool, so declare its options there")
        observed = get_observed_function(spec.function)
        options: ToolOptions = {} if observed is None else _get_observe_options(observed)
        options |= self._get_registered_options(spec) | declared_options
        if spec.side_effect_hint == "read" and infer_side_effect(options) is None:
            options["side_effect"] = "read"
        name, version = options.get("name", spec.name), options.get("version") or _compute_version(spec)
        _validate_argument_paths(spec, declared_options)
        external_tool = None
        if self._gateway is not None and not is_gateway_tool:
            external_tool = self._build_external_tool(self._gateway, spec, options, name, version)
        is_only_observed = observed is not None and external_tool is None and not declared_options
        return ResolvedTool(
            spec,
            options,
            name,
            version,
            side_effect=infer_side_effect(options) or spec.side_effect_hint,
            external_tool=external_tool,
            is_self_recording=is_gateway_tool or is_only_observed,
        )

    def _get_declared_options(self, name: str) -> ToolOptions:
        """Merge the options of every pattern that matches `name`. The exact name takes precedence."""
        options: ToolOptions = {}
        for pattern, pattern_options in self._declarations.items():
            if fnmatchcase(name, pattern):
                options |= pattern_options
        return options | self._declarations.get(name, {})

    def _get_registered_options(self, spec: ToolSpec) -> ToolOptions:
        """Return the options of the gateway's registered tool with the same name or function."""
        function = spec.function and inspect.unwrap(spec.function)
        for tool in self._gateway.tools.values() if self._gateway else ():
            if tool.function is function or spec.name in (tool.name, tool.name.replace(".", "_")):
                options = {
                    name: value for name, value in tool.options.items() if name not in _FRAMEWORK_OPTIONS
                }
                if tool.declared_side_effect is not None:
                    options["side_effect"] = tool.declared_side_effect
                return cast(ToolOptions, options | {"name": tool.name})
        return {}

    def _build_external_tool(
        self, gateway: Gateway, spec: ToolSpec, options: ToolOptions, name: str, version: str | None
    ) -> ExternalTool:
        if infer_side_effect(options) is None:
            # The tool may be a write, so only a registered tool's options can enable recovery.
            declared_options = self._get_declared_options(spec.name)
            if unsafe_options := [option for option in _RECOVERY_OPTIONS if declared_options.get(option)]:
                raise ValueError(f"{name}: declare its side_effect to use {unsafe_options[0]}")
            defaults: ToolOptions = {"retries": 0, "timeout": None}
            options = defaults | options
        return ExternalTool(
            gateway,
            options,
            name=name,
            version=version,
            input_schema=_build_input_schema(spec),
            function_name=spec.name,
            side_effect_hint=spec.side_effect_hint,
            is_prevalidated=spec.is_prevalidated,
        )


def _get_observe_options(observed: ObservedFunction) -> ToolOptions:
    """Return the options that an `@observe` beneath the framework's decorator has set."""
    options = {
        "name": observed.name,
        "version": observed.version,
        "side_effect": observed.side_effect,
        "business_key": observed.business_key,
        "classify": observed.classify,
    }
    return cast(ToolOptions, {name: value for name, value in options.items() if value is not None})


def _compute_version(spec: ToolSpec) -> str | None:
    if spec.schema is None:
        return None
    definition = [spec.schema, spec.description]
    if spec.function:
        return compute_function_fingerprint(spec.function, definition)
    return (compute_digest(definition) or "")[:_VERSION_LENGTH]


def _build_input_schema(spec: ToolSpec) -> dict[str, Any] | None:
    """Return the schema, with parameters that default to None optional. A strict schema requires them."""
    if spec.schema is None:
        return None
    schema = dict(spec.schema)
    if spec.function is not None and "required" in schema:
        parameters = inspect.signature(spec.function).parameters.values()
        optional_names = {parameter.name for parameter in parameters if parameter.default is None}
        schema["required"] = [name for name in schema["required"] if name not in optional_names]
    return schema


def _validate_argument_paths(spec: ToolSpec, options: ToolOptions) -> None:
    """Raise `ValueError` if a key rule or field rule names an argument that the schema does not allow."""
    schema = spec.schema or {}
    if not (properties := schema.get("properties")) or schema.get("additionalProperties"):
        return
    key_paths = (
        *list_key_paths(options.get("business_key")),
        *list_key_paths(options.get("idempotency_key")),
    )
    for path in (*key_paths, *options.get("field_rules", ())):
        if path.partition(".")[0] not in properties:
            raise ValueError(f"{path!r} is not an argument of {spec.name}({', '.join(properties)})")
