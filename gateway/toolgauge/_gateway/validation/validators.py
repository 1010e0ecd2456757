"""Validators for a tool's arguments or result: one for Python types, and one for JSON Schema."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Final, Protocol

from pydantic import TypeAdapter, ValidationError

from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._gateway.validation.core_schema import CoreSchemaInfo
from toolgauge._gateway.validation.json_refs import ROOT_REF, resolve_local_ref

FieldPath = Sequence[str | int]
# A field's path, and the message that follows that path in a hint.
FieldError = tuple[FieldPath, str]

UNKNOWN_ARGUMENT_MESSAGE: Final = "is not an argument of this tool"
REQUIRED_MESSAGE: Final = "is required"
_PYDANTIC_MESSAGES: Final = {"missing": REQUIRED_MESSAGE, "extra_forbidden": UNKNOWN_ARGUMENT_MESSAGE}
_MAX_REPORTED_ERRORS: Final = 20


class SchemaValidationError(Exception):
    """A value does not match its schema."""

    def __init__(self, errors: Sequence[FieldError]) -> None:
        self.errors = errors

    @property
    def fields(self) -> dict[str, str]:
        """The message for each invalid field's dotted path. None quotes a value, which may be secret."""
        return {
            shorten_message(".".join(map(str, path))) or "arguments": shorten_message(message)
            for path, message in self.errors[:_MAX_REPORTED_ERRORS]
        }


class Validator(Protocol):
    def validate(self, value: Any) -> Any:
        """Return `value` with its defaults filled in, or raise `SchemaValidationError`."""

    def to_json_schema(self) -> dict[str, Any]:
        """Return a new copy of the JSON Schema of the valid values."""


class TypeValidator:
    """Validates against a Python type, with pydantic."""

    def __init__(self, value_type: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(value_type)
        self._validate: Callable[[Any], Any] = self._adapter.validator.validate_python
        self.schema_info = CoreSchemaInfo(self._adapter.core_schema)
        if self.schema_info.is_strict:
            self._validate = self._validate_strict

    def _validate_strict(self, value: Any) -> Any:
        """Retry in JSON mode, the only one in which a strict type accepts a date or an enum as text."""
        try:
            return self._adapter.validate_python(value)
        except ValidationError as error:
            try:
                text = json.dumps(value)
            except (TypeError, ValueError):
                raise error from None
            return self._adapter.validate_json(text)

    def validate(self, value: Any) -> Any:
        try:
            return self._validate(value)
        except ValidationError as error:
            field_errors = [
                (detail["loc"], _PYDANTIC_MESSAGES.get(detail["type"], detail["msg"]))
                for detail in error.errors(include_url=False, include_input=False)
            ]
            raise SchemaValidationError(field_errors) from None

    def to_json_schema(self) -> dict[str, Any]:
        return self._adapter.json_schema()


class JsonSchemaValidator:
    """Validates against a JSON Schema. Raises `ValueError` if `schema` is not a valid one."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        self._schema = copy.deepcopy(dict(schema))
        dialect = validators.validator_for(self._schema, Draft202012Validator)
        try:
            dialect.check_schema(self._schema)
        except SchemaError as error:
            raise ValueError(f"not a valid JSON Schema, at {error.json_path}: {error.message}") from None
        # With an explicit registry, the validator never fetches a remote $ref.
        self._validator = dialect(self._schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)

    def validate(self, value: Any) -> Any:
        try:
            value = json.loads(json.dumps(value, allow_nan=False))  # NaN would pass every bound.
        except (TypeError, ValueError):
            raise SchemaValidationError([((), "must be JSON data")]) from None
        self._fill_defaults(self._schema, value)
        field_errors = [
            field_error
            for error in self._validator.iter_errors(value)
            for field_error in _iter_field_errors(error)
        ]
        if field_errors:
            raise SchemaValidationError(field_errors)
        return value

    def _fill_defaults(self, schema: Any, value: Any) -> None:
        if not isinstance(schema, dict):
            return
        if (reference := schema.get("$ref")) and reference != ROOT_REF:
            schema = {**(resolve_local_ref(self._schema, reference) or {}), **schema}
        if isinstance(value, list):
            for item in value:
                self._fill_defaults(schema.get("items"), item)
        elif isinstance(value, dict):
            for name, property_schema in schema.get("properties", {}).items():
                if name in value:
                    self._fill_defaults(property_schema, value[name])
                # Schemas often declare null as the default of a field that is not nullable.
                elif isinstance(property_schema, dict) and property_schema.get("default") is not None:
                    value[name] = copy.deepcopy(property_schema["default"])

    def to_json_schema(self) -> dict[str, Any]:
        return copy.deepcopy(self._schema)


class PassThroughValidator:
    """Accepts every value, for arguments that a framework has already validated."""

    def validate(self, value: Any) -> Any:
        return value

    def to_json_schema(self) -> dict[str, Any]:
        return {"type": "object"}


def create_validator(schema: Any) -> Validator:
    """Return the validator for `schema`, which is a JSON Schema or a type."""
    return JsonSchemaValidator(schema) if isinstance(schema, Mapping) else TypeValidator(schema)


def _iter_field_errors(error: Any) -> Iterator[FieldError]:
    """Convert a `jsonschema.ValidationError`, whose own message would quote the value."""
    path, keyword, constraint = tuple(error.absolute_path), error.validator, error.validator_value
    if keyword == "required":
        yield from (((*path, name), REQUIRED_MESSAGE) for name in constraint if name not in error.instance)
    elif keyword == "additionalProperties" and "patternProperties" not in error.schema:
        properties = error.schema.get("properties", {})
        yield from (
            ((*path, name), UNKNOWN_ARGUMENT_MESSAGE) for name in error.instance if name not in properties
        )
    elif nested_errors := [suberror for suberror in error.context or () if suberror.relative_path]:
        yield from _iter_field_errors(nested_errors[0])
    else:
        yield path, f"must satisfy {keyword}: {json.dumps(constraint)}"
