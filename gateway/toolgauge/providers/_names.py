"""Map tool names to names that satisfy a provider's character and length constraints."""

import re
from collections import Counter
from functools import lru_cache
from hashlib import sha256
from typing import Final, NamedTuple


class NameConstraints(NamedTuple):
    forbidden_pattern: re.Pattern[str]  # Each match is replaced by an underscore.
    max_length: int


DEFAULT_NAME_CONSTRAINTS: Final = NameConstraints(re.compile(r"[^A-Za-z0-9_-]"), 64)
MCP_NAME_CONSTRAINTS: Final = NameConstraints(re.compile(r"[^A-Za-z0-9_.-]"), 128)
# Gemini also requires a letter or an underscore first.
GEMINI_NAME_CONSTRAINTS: Final = NameConstraints(re.compile(r"[^A-Za-z0-9_.:-]|^(?=[0-9.:-])"), 128)

_HASH_LENGTH: Final = 8


@lru_cache(maxsize=64)
def build_provider_names(tool_names: tuple[str, ...], constraints: NameConstraints) -> dict[str, str]:
    """Map each tool name to a distinct valid name. It is independent of order, so all processes agree."""
    provider_names = {name: constraints.forbidden_pattern.sub("_", name) for name in tool_names}
    name_counts = Counter(provider_names.values())
    for tool_name, provider_name in provider_names.items():
        has_collision = name_counts[provider_name] > 1 and provider_name != tool_name
        if has_collision or len(provider_name) > constraints.max_length:
            suffix = "_" + sha256(tool_name.encode("utf-8", "surrogatepass")).hexdigest()[:_HASH_LENGTH]
            provider_names[tool_name] = provider_name[: constraints.max_length - len(suffix)] + suffix
    return provider_names
