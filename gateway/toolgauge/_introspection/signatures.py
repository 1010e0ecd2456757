"""Reading a tool function's parameters, and binding a call's arguments to them."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Final

from toolgauge._core.digests.hashing import to_canonical_text

# Annotations of the parameters that a framework injects. Their values differ between two equal calls.
INJECTED_TYPE_PATTERN: Final = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|Injected(State|Store|ToolCallId)"
    r"|\w*mcp\.[\w.]*Context)\b"
)


class FunctionParameters:
    """The parameters of a tool's function.

    Attributes:
        signature: The function's signature.
        names: All parameter names.
        positional_names: The parameters that accept a positional argument.
        injected_names: The parameters whose values a framework supplies.
        receiver_name: "self" or "cls" for an unbound method, otherwise None.
        takes_any_keyword: Whether the function has a `**kwargs` parameter.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        try:
            self.signature = inspect.signature(function)
        except ValueError:  # Some built-in functions have no signature.
            self.signature = inspect.signature(lambda *args, **kwargs: None)
        parameters = list(self.signature.parameters.values())
        self.names = [parameter.name for parameter in parameters]
        self.positional_names = [
            parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        ]
        self.injected_names = [
            parameter.name for parameter in parameters if _is_injected(parameter, function)
        ]
        self.receiver_name = self.names[0] if self.names[:1] in (["self"], ["cls"]) else None
        self.takes_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        self._var_positional_name = next(
            (parameter.name for parameter in parameters if parameter.kind is parameter.VAR_POSITIONAL), "*"
        )
        # A default that has no digest, such as a sentinel, is omitted: it is the same in every call.
        self._defaults = {
            parameter.name: parameter.default
            for parameter in parameters
            if parameter.default is not parameter.empty and to_canonical_text(parameter.default) is not None
        }

    def bind_arguments(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> dict[str, object]:
        """Return the arguments by name, with defaults.

        Unlike `Signature.bind`, this validates nothing, and takes about a tenth of the time.
        """
        arguments = self._defaults.copy()
        arguments.update(zip(self.positional_names, args, strict=False))
        if len(args) > len(self.positional_names):
            arguments[self._var_positional_name] = args[len(self.positional_names) :]
        arguments.update(kwargs)
        return arguments

    def accepts_arguments(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> bool:
        """Return whether `args` and `kwargs` match the signature."""
        try:
            self.signature.bind(*args, **kwargs)
        except TypeError:
            return False
        return True


def _is_injected(parameter: inspect.Parameter, function: Callable[..., object]) -> bool:
    annotation = str(parameter.annotation)
    if INJECTED_TYPE_PATTERN.search(annotation):
        return True
    if not annotation.startswith("Context"):
        return False
    # The string annotation "Context" refers to a global of the function's module.
    module_globals = getattr(inspect.unwrap(function), "__globals__", {})
    return INJECTED_TYPE_PATTERN.search(str(module_globals.get("Context"))) is not None
