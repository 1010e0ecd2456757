"""A tool's default version: a hash of its function's code, docstring and schema."""

import ast
import dataclasses
import inspect
import re
import textwrap
import typing
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import partial
from types import CodeType
from typing import Any, Final

from toolgauge._core.digests.hashing import compute_digest, to_canonical_text
from toolgauge._introspection.signatures import INJECTED_TYPE_PATTERN

_FINGERPRINT_LENGTH: Final = 12
_MEMORY_ADDRESS_PATTERN: Final = re.compile(r" at 0x[0-9a-fA-F]+")


def compute_function_fingerprint(function: Callable[..., object], schema: object = None) -> str:
    """Return a hash of `function` that is independent of its formatting, comments, decorators and file.

    `schema` defaults to a description of the function's type hints and default values.
    """
    unwrapped: Any = inspect.unwrap(function)
    while isinstance(unwrapped, partial):
        unwrapped = inspect.unwrap(unwrapped.func)
    if not inspect.isroutine(unwrapped):
        unwrapped = inspect.unwrap(type(unwrapped).__call__)
    code = _describe_code(unwrapped)
    if schema is None:
        schema = _describe_signature(unwrapped)
    return (compute_digest([code, schema]) or compute_digest(code) or "")[:_FINGERPRINT_LENGTH]


def _describe_code(function: Any) -> object:
    """Return the normalized source of `function`, or its bytecode if the source is unavailable."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body[0]
    except (AttributeError, OSError, TypeError, SyntaxError, IndexError):
        definition = None
    if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        definition.decorator_list = []
        return ast.unparse(definition)
    code = getattr(function, "__code__", None)
    return function.__qualname__ if code is None else _describe_bytecode(code)


def _describe_bytecode(code: CodeType) -> object:
    constants = [
        _describe_bytecode(constant) if isinstance(constant, CodeType) else to_canonical_text(constant)
        for constant in code.co_consts
    ]
    return [code.co_code, code.co_names, code.co_varnames, constants]


def _describe_signature(function: Callable[..., object]) -> object:
    class_schemas: dict[str, object] = {}
    with suppress(Exception):  # A forward reference that can't be resolved yet is omitted.
        for hint in typing.get_type_hints(function).values():
            _collect_class_schemas(hint, class_schemas)
    return [class_schemas, to_canonical_text(getattr(function, "__defaults__", None))]


def _collect_class_schemas(hint: Any, class_schemas: dict[str, object]) -> None:
    """Add the fields of each class in the type `hint`, which are not in the function's own source."""
    if INJECTED_TYPE_PATTERN.search(str(hint)):
        return
    for argument in typing.get_args(hint):
        _collect_class_schemas(argument, class_schemas)
    if not isinstance(hint, type) or hint.__name__ in class_schemas:
        return
    if hasattr(hint, "model_json_schema"):
        class_schemas[hint.__name__] = hint.model_json_schema()
    elif issubclass(hint, Enum):
        class_schemas[hint.__name__] = [to_canonical_text(member.value) for member in hint]
    elif dataclasses.is_dataclass(hint) or hasattr(hint, "__total__"):  # `__total__` marks a TypedDict.
        field_types = typing.get_type_hints(hint)
        class_schemas[hint.__name__] = {
            name: _MEMORY_ADDRESS_PATTERN.sub("", str(field_type)) for name, field_type in field_types.items()
        }
        for field_type in field_types.values():
            _collect_class_schemas(field_type, class_schemas)
