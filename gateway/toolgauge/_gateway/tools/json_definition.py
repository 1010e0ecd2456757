"""Converting a tool definition in JSON to the options of `Gateway.tool`."""

import json
from collections.abc import Mapping
from typing import Any, Final, cast

from toolgauge._gateway.tools.options import ToolOptions

_JSON_KEYS_BY_OPTION: Final = {
    "name": ("name",),
    "version": ("version",),
    "description": ("description",),
    "errors": ("errors",),
    "idempotent": ("idempotent",),
    "timeout": ("timeout",),
    "approval": ("approval",),
    "cost": ("cost",),
    "side_effect": ("sideEffect", "side_effect"),
    "scopes": ("permission", "permissions", "scopes"),
    "input_schema": ("input_schema", "inputSchema"),
    "output_schema": ("output_schema", "outputSchema"),
    "examples": ("examples", "input_examples", "inputExamples"),
    "single_request": ("single_request", "singleRequest"),
    "business_key": ("business_key", "businessKey"),
}
_OPTION_BY_JSON_KEY: Final = {key: option for option, keys in _JSON_KEYS_BY_OPTION.items() for key in keys}
SIDE_EFFECT_ALIASES: Final = {
    "high_write": "write_high",
    "low_write": "write_low",
    "read_only": "read",
    "none": "read",
}


def parse_json_definition(definition: Mapping[str, Any] | str, overrides: ToolOptions) -> ToolOptions:
    """Return the options in `definition`, updated with `overrides`. Unknown keys are ignored."""
    data = json.loads(definition.removeprefix("\ufeff")) if isinstance(definition, str) else definition
    if not isinstance(data, Mapping):
        raise ValueError(f"definition must be a JSON object, not a {type(data).__name__}")
    options = {_OPTION_BY_JSON_KEY[key]: value for key, value in data.items() if key in _OPTION_BY_JSON_KEY}
    options |= overrides
    # Without a declared side effect, a write would run with no idempotency key.
    for key, option in (("name", "name"), ("sideEffect", "side_effect")):
        if not isinstance(options.get(option), str):
            raise ValueError(f"definition must have a string for {key!r}, not {options.get(option)!r}")
    options["side_effect"] = SIDE_EFFECT_ALIASES.get(options["side_effect"], options["side_effect"])
    options["scopes"] = options.get("scopes") or []
    if not isinstance(options["scopes"], str | list | tuple):
        raise ValueError(f"permission must be a scope or a list of scopes, not {options['scopes']!r}")
    for option in ("idempotent", "single_request"):
        if not isinstance(options.get(option, False), bool):
            raise ValueError(f"{option} must be a bool, not {options[option]!r}")
    return cast(ToolOptions, options)
