"""The input schema that a model is shown for a tool, in the form that all providers share."""

import copy
from typing import Any, Final

from toolgauge._gateway.serialization import mask_secrets
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.validation.json_refs import resolve_local_ref
from toolgauge._gateway.validation.validators import JsonSchemaValidator, SchemaValidationError

_KEY_DESCRIPTION: Final = (
    "Names this action. Send the same key if you repeat it, and a new one for another action."
)


def build_model_schema(tool: Tool) -> dict[str, Any]:
    """Return a new object schema, with an idempotency key exactly when the model must supply one."""
    # Every provider requires a top-level `type`, which the schema of a recursive model lacks.
    schema: dict[str, Any] = {"type": "object"} | inline_root_ref(tool.input_schema)
    properties = schema.setdefault("properties", {})
    for name, property_schema in properties.items():
        # A default from the environment, such as an API key, must not reach a provider or a file.
        default = property_schema.get("default") if isinstance(property_schema, dict) else None
        if isinstance(default, str) and mask_secrets({name: default})[name] != default:
            del property_schema["default"]
    if tool.is_write:
        key_name = tool.signature.key_argument or "idempotency_key"
        required = [name for name in schema.pop("required", []) if name != key_name]
        if tool.key_rule is not None:
            properties.pop(key_name, None)
        else:
            declared_schema = properties.get(key_name)
            key_schema = declared_schema if isinstance(declared_schema, dict) else {"type": "string"}
            properties[key_name] = {"description": _KEY_DESCRIPTION} | key_schema
            properties[key_name].pop("default", None)
            required.append(key_name)
        if required:
            schema["required"] = required
    if tool.examples:
        schema["examples"] = copy.deepcopy(tool.examples)
    return schema


def inline_root_ref(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `schema` in which a top-level `$ref` to a local definition is replaced by it."""
    schema = copy.deepcopy(schema)
    target = resolve_local_ref(schema, schema.get("$ref", ""))
    if isinstance(target, dict) and target.keys() & schema.keys() <= {"title", "description", "type"}:
        del schema["$ref"]
        return copy.deepcopy(target) | schema
    return schema


def validate_examples(tool: Tool) -> None:
    """Raise `ValueError` for an example that does not match, since a provider would reject every request."""
    if not tool.examples:
        return
    validator = JsonSchemaValidator(build_model_schema(tool))
    for number, example in enumerate(tool.examples, 1):
        try:
            validator.validate(example)
        except SchemaValidationError as error:
            details = "; ".join(f"{path} {message}" for path, message in error.fields.items())
            raise ValueError(
                f"example {number} of {tool.name} does not match its schema: {details}"
            ) from None
