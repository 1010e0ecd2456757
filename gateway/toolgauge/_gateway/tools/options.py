"""The options that define a tool, and their defaults for each side effect."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Final, Literal, TypedDict

from toolgauge._core.classification.failure import Classifier
from toolgauge._introspection.business_keys import BusinessKey
from toolgauge.event import SideEffect

ApprovalLevel = Literal["user", "admin"]
# In ascending order of authority.
APPROVAL_LEVELS: Final = (None, "user", "admin")

DEFAULT_TIMEOUT_SECONDS: Final = {"read": 10.0, "write_low": 30.0, "write_high": 60.0}
# None is a tool with no declared side effect, which may be a write.
DEFAULT_RETRIES: Final = {None: 0, "read": 2, "write_low": 1, "write_high": 0}
MAX_RETRIES: Final = {"read": math.inf, "write_low": 1, "write_high": 0}
# A hung call keeps its thread, so this also bounds the threads that one tool can leak.
DEFAULT_THREAD_LIMIT: Final = 64

ToolArguments = Mapping[str, Any]
# The scope required to set the field, the permitted values, or a predicate on the value.
FieldRule = str | Collection[object] | Callable[[Any], object]


class ToolOptions(TypedDict, total=False):
    """The keyword arguments of `Gateway.tool`. `Tool` documents each one."""

    name: str
    version: str
    description: str
    input_schema: Mapping[str, Any] | type
    output_schema: Any
    examples: Sequence[ToolArguments]
    side_effect: SideEffect
    errors: Mapping[str, str]
    inject: Sequence[str]
    mask: bool
    scopes: Sequence[str]
    field_rules: Mapping[str, FieldRule]
    rules: Sequence[Callable[[ToolArguments], object]]
    approval: ApprovalLevel | Callable[[ToolArguments], ApprovalLevel | None] | None
    business_key: BusinessKey
    idempotency_key: BusinessKey
    idempotent: bool
    single_request: bool
    wait_in_flight: float
    confirm: Callable[[str, ToolArguments], object]
    confirm_after: float
    timeout: float | None
    retries: int
    backoff: float
    max_wait: float
    rate_limit: tuple[int, float]
    concurrency: int
    breaker: tuple[int, float] | None
    fallbacks: Sequence[str | Callable[..., Any]]
    polls: bool
    cost: float
    classify: Classifier
    classify_error: Classifier


def validate_option_values(options: ToolOptions) -> None:
    """Raise `TypeError` or `ValueError` for an option that is invalid whatever the tool's function is."""
    values: Mapping[str, Any] = options
    if unknown_names := sorted(values.keys() - ToolOptions.__annotations__.keys()):
        raise TypeError(f"unknown tool option: {', '.join(unknown_names)}")
    if not isinstance(single_request := values.get("single_request", False), bool):
        raise TypeError(f"single_request must be True or False, not {single_request!r}")
    if (approval := values.get("approval")) not in APPROVAL_LEVELS and not callable(approval):
        raise ValueError(f"approval must be 'user', 'admin', None or a function, not {approval!r}")
    if isinstance(examples := values.get("examples"), str | Mapping):
        raise TypeError(f"examples must be a list of argument dicts, not a {type(examples).__name__}")
    for name in ("rate_limit", "breaker"):
        if (limit := values.get(name)) is not None:
            if not (isinstance(limit, tuple | list) and len(limit) == 2 and isinstance(limit[0], int)):
                raise ValueError(f"{name} must be (calls, seconds), not {limit!r}")
            require_positive(**{name: min(limit)})
    require_positive(timeout=values.get("timeout"), concurrency=values.get("concurrency"))
    for name in ("backoff", "max_wait", "wait_in_flight", "confirm_after", "cost"):
        require_positive(**{name: values.get(name) or None})  # These may be zero.


def require_positive(**values: float | None) -> None:
    """Raise `ValueError` unless each keyword argument is None or a finite positive number."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise ValueError(f"{name} must be a positive number, not {value!r}")


def to_tuple(option_value: Any) -> tuple[Any, ...]:
    """Return the items of an option that takes one string or function, or an iterable of them."""
    return (option_value,) if isinstance(option_value, str) or callable(option_value) else tuple(option_value)
