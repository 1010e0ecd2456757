"""Building a validator from a function's type annotations."""

import inspect
import typing
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Field
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from toolgauge._core.digests.hashing import to_canonical_text
from toolgauge._gateway.validation.validators import TypeValidator


def resolve_annotations(function: Callable[..., Any], names: Sequence[str]) -> dict[str, Any]:
    """Evaluate the annotations of `function` that are listed in `names`.

    The others are skipped, since an injected parameter's type may be imported only for type checkers.
    """
    target = inspect.unwrap(function)
    while isinstance(target, partial):
        target = inspect.unwrap(target.func)
    target = target if inspect.isroutine(target) else type(target).__call__
    annotations = getattr(target, "__annotations__", {})
    selected = {name: annotations[name] for name in names if name in annotations}
    container = type("Annotations", (), {"__annotations__": selected})
    return typing.get_type_hints(container, getattr(target, "__globals__", {}), {}, include_extras=True)


def create_signature_validator(
    function: Callable[..., Any], parameters: Sequence[inspect.Parameter], allows_extra: bool
) -> TypeValidator:
    """Return a validator for a dict of arguments for `parameters`, and others if `allows_extra`."""
    try:
        annotations = resolve_annotations(function, [parameter.name for parameter in parameters])
    except NameError as error:
        raise TypeError(
            f"a tool's annotations name {error.name}, which is not defined in its module. "
            "Define or import it at the top level, before the tool, or pass input_schema=."
        ) from None
    field_types = {
        parameter.name: _build_field_type(parameter, annotations.get(parameter.name, Any))
        for parameter in parameters
    }
    arguments_type = TypedDict("Arguments", field_types)  # type: ignore[misc]
    config = ConfigDict(extra="allow" if allows_extra else "forbid", allow_inf_nan=False)
    arguments_type.__pydantic_config__ = config  # type: ignore[attr-defined]
    return TypeValidator(arguments_type)


def _build_field_type(parameter: inspect.Parameter, annotation: Any) -> Any:
    default = parameter.default
    if isinstance(default, FieldInfo):
        return Annotated[annotation, default]
    if default is parameter.empty:
        return annotation
    if to_canonical_text(default) is None:  # Not data, such as a sentinel, so Python supplies it.
        return NotRequired[annotation]
    return NotRequired[Annotated[annotation, Field(default=default)]]
