"""Parsing and validating a call's arguments, and decoding those that a model sent as JSON text."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any, Final

from pydantic import BaseModel

from toolgauge._gateway.validation.validators import (
    FieldPath,
    SchemaValidationError,
    TypeValidator,
    Validator,
)

# Models nest JSON text inside JSON strings to at most this depth.
_MAX_DECODE_ROUNDS: Final = 3


def parse_arguments(raw_arguments: object) -> dict[str, Any]:
    """Return a new dict from a mapping or from JSON text. Raise `SchemaValidationError` for other input."""
    if type(raw_arguments) is dict:
        return raw_arguments.copy()
    for _ in range(2):  # The text may be encoded twice.
        if isinstance(raw_arguments, str | bytes):
            try:
                raw_arguments = json.loads(raw_arguments) if raw_arguments.strip() else None
            except (ValueError, RecursionError) as error:
                raise SchemaValidationError([((), f"must be valid JSON ({error})")]) from None
    if raw_arguments is None:
        return {}
    if not isinstance(raw_arguments, Mapping | BaseModel):
        raise SchemaValidationError([((), "must be a JSON object")])
    return dict(raw_arguments)


def validate_arguments(validator: Validator, raw_arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the validated arguments by name, or raise `SchemaValidationError`.

    A string that fails validation is decoded as JSON and validated again.
    """
    remaining_rounds = _MAX_DECODE_ROUNDS
    while True:
        try:
            validated = validator.validate(raw_arguments)
            break
        except SchemaValidationError as error:
            if not remaining_rounds:
                raise
            decoded = _decode_json_strings(raw_arguments, [path for path, _ in error.errors])
            if decoded is raw_arguments:
                raise
            raw_arguments, remaining_rounds = decoded, remaining_rounds - 1
    arguments: dict[str, Any] = validated if type(validated) is dict else _convert_to_dict(validated)
    if type(validator) is TypeValidator and _may_have_invalid_coercion(arguments, raw_arguments):
        paths = validator.schema_info.find_invalid_coercions(arguments, raw_arguments)
        if field_errors := [(path, "must be a finite number") for path in paths]:
            raise SchemaValidationError(field_errors)
    return arguments


def _may_have_invalid_coercion(arguments: dict[str, Any], raw_arguments: dict[str, Any]) -> bool:
    """Return False for the common case of only scalars with finite numbers, which needs no recursion."""
    for name, value in arguments.items():
        value_type = type(value)
        if value_type is int or value_type is float:
            if type(raw_arguments.get(name)) not in (int, float):
                return True
            if value_type is float and not math.isfinite(value):
                return True
        elif value_type is not str and value_type is not bool and value is not None:
            return True
    return False


def _convert_to_dict(model: Any) -> dict[str, Any]:
    if is_dataclass(model):
        return {field.name: getattr(model, field.name) for field in fields(model)}
    return dict(model)


def _decode_json_strings(value: Any, paths: list[FieldPath]) -> Any:
    """Return `value` with the strings at `paths` decoded as JSON, or the same object if none can be."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if not isinstance(data := json.loads(value), str):
                return data
        return value
    if not isinstance(value, dict | list):
        return value
    keys = value if isinstance(value, dict) else range(len(value))
    subpaths_by_key: dict[Any, list[FieldPath]] = {}
    for path in paths:
        # pydantic's paths also contain the names of union members, which are not keys.
        key_index = next((index for index, segment in enumerate(path) if segment in keys), None)
        if key_index is not None:
            subpaths_by_key.setdefault(path[key_index], []).append(path[key_index + 1 :])
    decoded = value
    for key, subpaths in subpaths_by_key.items():
        if (item := _decode_json_strings(value[key], subpaths)) is not value[key]:
            decoded = value.copy() if decoded is value else decoded
            decoded[key] = item
    return decoded
