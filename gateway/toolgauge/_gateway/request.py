"""`CallRequest`: a call's validated arguments, with the keys and digests that are derived from them."""

import re
from hashlib import sha256
from typing import Any, Final

from toolgauge._core.digests.hashing import to_canonical_text
from toolgauge._core.digests.normalization import normalize_value
from toolgauge._core.truncation import to_bounded_text
from toolgauge._gateway.result import CallRejectedError
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.governed_tool import GovernedTool
from toolgauge._gateway.tools.signature import IDEMPOTENCY_KEY_ARGUMENTS, ToolSignature
from toolgauge._gateway.validation.arguments import parse_arguments, validate_arguments
from toolgauge._gateway.validation.validators import (
    REQUIRED_MESSAGE,
    UNKNOWN_ARGUMENT_MESSAGE,
    SchemaValidationError,
)
from toolgauge._introspection.business_keys import compute_business_key
from toolgauge._tracing.call_identity import compute_call_identity, scope_digest_to_run
from toolgauge._tracing.run import Run

_ADAPTER_KEY_PATTERN: Final = re.compile(r"call-[0-9a-f]{16}")
# Valid as a string and as a UUID.
_PLACEHOLDER_KEY: Final = "00000000-0000-4000-8000-000000000000"


class CallRequest:
    """A call whose arguments match its tool's schema.

    Attributes:
        raw_arguments: The parsed arguments, before validation.
        arguments: The validated arguments, without the idempotency key.
        kwargs: What the function receives: `arguments`, and what `bind_run_values` adds.
        key: The idempotency key of a write.

    Raises:
        CallRejectedError: The arguments are invalid.
    """

    def __init__(
        self, governed_tool: GovernedTool, raw_arguments: object, caller_key: object, run: Run | None
    ) -> None:
        self.governed_tool, self.tool, self.run = governed_tool, governed_tool.definition, run
        self.business_key: str | None = None
        self.key: str | None = None
        self._validated_key: object = None  # As the tool's key parameter parsed it, such as a UUID.
        tool, signature = self.tool, self.tool.signature
        try:
            self.raw_arguments = parsed = parse_arguments(raw_arguments)
            if signature.hidden_names:
                _reject_unknown_arguments([name for name in signature.hidden_names if name in parsed])
            if tool.is_write:
                arguments = self._validate_write_arguments(caller_key)
            else:
                arguments = _validate_against_schema(signature, parsed)
            if signature.has_explicit_schema:
                _validate_against_function(tool, arguments)
        except SchemaValidationError as error:
            raise _create_invalid_arguments_rejection(tool, error.fields) from None
        self.arguments = self.kwargs = arguments
        # The form in which two calls with the same meaning are equal.
        normalized, schema_info = arguments, signature.schema_info
        if schema_info.generated_fields:
            normalized = schema_info.clear_generated_defaults(normalized, parsed)
        if schema_info.needs_normalization or tool.is_write:
            normalized = normalize_value(normalized)
        self._normalized_arguments = normalized
        self.input_digest, _, self.has_secret, self.content_digest = compute_call_identity(normalized)

    def _validate_write_arguments(self, caller_key: object) -> dict[str, Any]:
        """Set `key` if the call supplies one, and return the other arguments, validated."""
        signature, raw_arguments = self.tool.signature, self.raw_arguments.copy()
        model_keys = [raw_arguments.pop(name) for name in IDEMPOTENCY_KEY_ARGUMENTS if name in raw_arguments]
        self.key = _to_key_text(caller_key)
        # A model may generate a new key for its retry, so the tool's key rule overrides the model's key.
        if self.key is None and self.tool.key_rule is None:
            self.key = next(filter(None, map(_to_key_text, model_keys)), None)
        if signature.key_argument is None:
            return _validate_against_schema(signature, raw_arguments)
        if self.key is not None:
            raw_arguments[signature.key_argument] = self.key
        arguments = _validate_allowing_missing_key(signature, raw_arguments, signature.key_argument)
        validated_keys = [arguments.pop(name) for name in IDEMPOTENCY_KEY_ARGUMENTS if name in arguments]
        if validated_keys and self.key is not None:
            self._validated_key = validated_keys[0]
        return arguments

    def bind_run_values(self) -> list[str]:
        """Add the run's injected values to `kwargs`, and compute the keys, which may depend on them.

        Returns:
            The names of the values that the run lacks. If there are any, nothing is changed.
        """
        tool, signature = self.tool, self.tool.signature
        run_values = self.run.injected if self.run else {}
        if missing_names := [source for source in signature.injected.values() if source not in run_values]:
            return missing_names
        injected_values = {name: run_values[source] for name, source in signature.injected.items()}
        self.kwargs = self.arguments | injected_values
        key_inputs = self._normalized_arguments | injected_values
        if tool.business_key is not None:
            self.business_key = compute_business_key(tool.business_key, key_inputs)
        if self.key is None and tool.key_rule is not None and tool.is_write:
            self.key = compute_business_key(tool.key_rule, key_inputs)
        if self.key and signature.key_parameter:
            self.kwargs[signature.key_parameter] = self._validated_key or self.key
        return []

    @property
    def tenant(self) -> str | None:
        tenant = self.run.injected.get("tenant") if self.run else None
        return None if tenant is None else to_bounded_text(tenant)

    def get_event_key(self) -> str | None:
        """Return the idempotency key for the event.

        An adapter's key is a digest of the arguments, so it is keyed to the run if they hold a secret.
        """
        if self.has_secret and self.key is not None and _ADAPTER_KEY_PATTERN.fullmatch(self.key):
            keyed_digest = scope_digest_to_run(self.key)
            return keyed_digest and f"call-{keyed_digest}"
        return self.key

    def compute_fingerprint(self) -> str:
        """Return the hash of the arguments and of any injected user. Stored records depend on its form."""
        injected = self.tool.signature.injected
        users = [self.kwargs[name] for name, source in injected.items() if source == "user"]
        user_texts = [to_canonical_text(user) or str(user) for user in users]
        text = to_canonical_text([self._normalized_arguments, user_texts])
        if text is None:
            opaque_names = [
                name for name, value in self.arguments.items() if to_canonical_text(value) is None
            ]
            fields = dict.fromkeys(opaque_names, "must be data, so that a repeat can be recognised")
            raise _create_invalid_arguments_rejection(self.tool, fields)
        return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def _to_key_text(key: object) -> str | None:
    text = None if key is None else compute_business_key("key", {"key": key})
    return text if text and text.strip() else None


def _reject_unknown_arguments(names: list[str]) -> None:
    if names:
        raise SchemaValidationError([((name,), UNKNOWN_ARGUMENT_MESSAGE) for name in names])


def _validate_against_schema(signature: ToolSignature, raw_arguments: dict[str, Any]) -> dict[str, Any]:
    if signature.accepted_names is not None:
        _reject_unknown_arguments([name for name in raw_arguments if name not in signature.accepted_names])
    return validate_arguments(signature.validator, raw_arguments)


def _validate_allowing_missing_key(
    signature: ToolSignature, raw_arguments: dict[str, Any], key_argument: str
) -> dict[str, Any]:
    """Validate, but accept a missing key: the tool's key rule supplies it, or a later step rejects it."""
    missing_key_error = ((key_argument,), REQUIRED_MESSAGE)
    try:
        return _validate_against_schema(signature, raw_arguments)
    except SchemaValidationError as error:
        if missing_key_error not in error.errors:
            raise
        if other_errors := [field_error for field_error in error.errors if field_error != missing_key_error]:
            raise SchemaValidationError(other_errors) from None
    try:
        return validate_arguments(signature.validator, raw_arguments | {key_argument: _PLACEHOLDER_KEY})
    except SchemaValidationError:
        raise SchemaValidationError([missing_key_error]) from None


def _validate_against_function(tool: Tool, arguments: dict[str, Any]) -> None:
    """Reject arguments that match an explicit schema, but would make the function raise `TypeError`."""
    signature = tool.signature
    parameters = signature.parameters.signature.parameters
    supplied_names = {*arguments, *signature.injected, signature.key_parameter if tool.is_write else None}
    field_errors = [
        ((name,), REQUIRED_MESSAGE)
        for name, parameter in parameters.items()
        if name not in supplied_names
        and parameter.default is parameter.empty
        and parameter.kind is not parameter.VAR_KEYWORD
    ]
    if not signature.parameters.takes_any_keyword:
        field_errors += [((name,), UNKNOWN_ARGUMENT_MESSAGE) for name in arguments if name not in parameters]
    if field_errors:
        raise SchemaValidationError(field_errors)


def _create_invalid_arguments_rejection(tool: Tool, fields: dict[str, str]) -> CallRejectedError:
    details = "; ".join(f"{path} ({message})" for path, message in fields.items())
    advice = f"Fix only these and call it again: {details}."
    return CallRejectedError(
        "invalid_arguments", f"Invalid arguments for {tool.name}.", advice, fields=fields
    )
