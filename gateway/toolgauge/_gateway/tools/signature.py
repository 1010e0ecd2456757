"""A tool's parameters: which come from the caller and which from the run, and the schema of the former."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

from toolgauge._gateway.tools.options import ToolOptions, to_tuple
from toolgauge._gateway.validation.annotations import create_signature_validator
from toolgauge._gateway.validation.core_schema import CoreSchemaInfo
from toolgauge._gateway.validation.json_refs import iter_field_schemas
from toolgauge._gateway.validation.validators import TypeValidator, Validator, create_validator
from toolgauge._introspection.signatures import FunctionParameters

IDEMPOTENCY_KEY_ARGUMENTS: Final = ("idempotency_key", "idempotencyKey")


@dataclass(frozen=True)
class _InjectionMarker:
    name: str | None


def injected(name: str | None = None) -> Any:
    """Mark a tool's parameter as supplied by the run. Use it as the parameter's default value.

    The parameter is absent from the tool's schema. A call is rejected if it sets the parameter, or if
    its run has no such value.

    Args:
        name: `"tenant"`, `"user"` or a key of the run's `inject`. Defaults to the parameter's name.

    Returns:
        A marker, typed as `Any` so that it is a valid default for any annotation.
    """
    return _InjectionMarker(name)


class ToolSignature:
    """The parameters of a tool's function, matched with its input schema.

    Attributes:
        parameters: All of the function's parameters.
        injected: Each injected parameter's name, mapped to the name of its value in the run.
        validator: Validates the caller's arguments.
        has_explicit_schema: Whether `input_schema` was an option, and so may not match the function.
        input_schema: The JSON Schema of the caller's arguments.
        schema_info: The aliases and generated defaults of a pydantic type.
        argument_names: The arguments that a caller may set.
        hidden_names: The parameters that a caller must not set.
        aliases: Each parameter that has another name in the schema, mapped to that name.
        accepted_names: The only argument names to accept, where the validator would ignore others.
        key_argument: The schema property that holds the idempotency key, if any.
        key_parameter: The function parameter that receives the idempotency key, if any.
    """

    def __init__(self, tool_name: str, function: Callable[..., Any], options: ToolOptions) -> None:
        self._tool_name = tool_name
        self.parameters = FunctionParameters(function)
        parameters = self.parameters.signature.parameters
        if self.parameters.receiver_name:
            raise TypeError(f"{tool_name} is an unbound method. Use gateway.tool(instance.method).")
        for parameter in parameters.values():
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise TypeError(f"parameter {parameter.name!r} of {tool_name} must be a keyword parameter")

        self.injected = {name: name for name in to_tuple(options.get("inject", ()))}
        for name, parameter in parameters.items():
            if isinstance(parameter.default, _InjectionMarker):
                self.injected[name] = parameter.default.name or name
        # A partial's keywords belong to the application: a client, a secret or a tenant.
        bound_keywords = function.keywords if isinstance(function, partial) else {}
        hidden_names = {*self.injected, *bound_keywords}
        caller_parameters = [
            parameter
            for name, parameter in parameters.items()
            if name not in hidden_names and parameter.kind is not parameter.VAR_KEYWORD
        ]

        explicit_schema = options.get("input_schema")
        takes_any_keyword = self.parameters.takes_any_keyword
        self.has_explicit_schema = explicit_schema is not None
        self.validator: Validator = (
            create_validator(explicit_schema)
            if self.has_explicit_schema
            else create_signature_validator(function, caller_parameters, takes_any_keyword)
        )
        self.input_schema = self.validator.to_json_schema()
        self.input_schema.pop("title", None)
        properties = self.input_schema.get("properties", {})
        if exposed_names := sorted(properties.keys() & self.injected.keys()):
            raise ValueError(f"{tool_name}: {exposed_names[0]} is injected, so remove it from input_schema")
        caller_names = [parameter.name for parameter in caller_parameters]
        self.argument_names = list(dict.fromkeys([*properties, *caller_names]))
        self.hidden_names = sorted(hidden_names - properties.keys())

        self.schema_info = (
            self.validator.schema_info if isinstance(self.validator, TypeValidator) else CoreSchemaInfo()
        )
        self.aliases = {
            name: alias
            for name, aliases in self.schema_info.aliases.items()
            for alias in aliases
            if alias in properties and name not in properties
        }
        self.accepted_names = self._compute_accepted_names(explicit_schema, properties)

        # The schema and the function may use different names for the key, or may omit it.
        self.key_argument = next((name for name in IDEMPOTENCY_KEY_ARGUMENTS if name in properties), None)
        self.key_parameter = next(
            (name for name in IDEMPOTENCY_KEY_ARGUMENTS if name in parameters and name not in hidden_names),
            self.key_argument if takes_any_keyword else None,
        )

    def _compute_accepted_names(self, schema: object, properties: Collection[str]) -> set[str] | None:
        """Without an `extra` setting, a pydantic model would silently drop a misspelled argument."""
        if not isinstance(schema, type) or "extra" in (config := getattr(schema, "model_config", {})):
            return None
        names = set(properties).union(*self.schema_info.aliases.values())
        if config.get("populate_by_name") or config.get("validate_by_name"):
            names |= self.aliases.keys()
        return names

    def validate_field_path(self, path: str) -> None:
        """Raise `ValueError` unless the dotted `path` names a field: a rule on any other checks nothing."""
        tool_name, segments = self._tool_name, path.split(".")
        valid_names = [*self.argument_names, *self.aliases, *self.injected]
        if segments[0] not in valid_names and not self.parameters.takes_any_keyword:
            raise ValueError(f"{path!r} is not an argument of {tool_name}({', '.join(valid_names)})")
        for name, aliases in self.schema_info.aliases.items():
            if used_aliases := ({*segments} & {*aliases}) - self.schema_info.field_names:
                alias = used_aliases.pop()
                raise ValueError(f"{tool_name}: in {path!r}, write {name!r} for its alias {alias!r}")
        for index, segment in enumerate(segments[1:], 1):
            parent_schemas = self._list_field_schemas(segments[:index], include_members=True)
            object_schemas = [schema for schema in parent_schemas if schema.get("type") == "object"]
            is_closed = object_schemas and all(
                schema.get("properties") and not schema.get("additionalProperties")
                for schema in object_schemas
            )
            is_class_attribute = any(hasattr(cls, segment) for cls in self.schema_info.classes)
            if is_closed and not (is_class_attribute or self._list_field_schemas(segments[: index + 1])):
                raise ValueError(f"{tool_name}: {'.'.join(segments[:index])} has no field {segment!r}")

    def list_field_defaults(self, path: str) -> list[Any]:
        """Return the defaults, as JSON data, that the schema declares for the field at the dotted `path`."""
        schemas = self._list_field_schemas(path.split("."))
        return [schema["default"] for schema in schemas if "default" in schema]

    def _list_field_schemas(self, segments: list[str], *, include_members: bool = False) -> list[Any]:
        """Return the field's schemas and, with `include_members`, those of its union members and items."""
        path = [[name, *self.schema_info.aliases.get(name, ())] for name in segments]
        if include_members:
            path.append([])
        return list(iter_field_schemas(self.input_schema, path, self.input_schema))
