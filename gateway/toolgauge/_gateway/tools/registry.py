"""A gateway's tools, by name and version."""

from collections.abc import Iterator, Mapping
from typing import Any, Final, cast

from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.governed_tool import GovernedTool, ToolState, get_wrapped_tool
from toolgauge._gateway.tools.model_schema import validate_examples
from toolgauge._gateway.tools.options import ToolOptions

# The options that a plain function inherits from the tool that it is a fallback for.
_INHERITED_OPTIONS: Final = ("timeout", "errors", "classify", "classify_error", "mask")


class ToolRegistry(Mapping[str, Tool]):
    """Maps each name to the definition that was registered last, which calls use by default.

    Args:
        has_store: Whether the gateway has a store for idempotency keys, without which it accepts no write.
    """

    def __init__(self, has_store: bool) -> None:
        self._has_store = has_store
        self._latest: dict[str, GovernedTool] = {}
        self._versions: dict[str, dict[str, GovernedTool]] = {}

    def create_governed_tool(self, tool: Tool, state: ToolState | None = None) -> GovernedTool:
        """Check that the gateway can run `tool` and resolve its fallbacks, without registering it."""
        validate_examples(tool)
        if tool.is_write and not self._has_store:
            raise ValueError(
                f"{tool.name} is a write, so the gateway needs a store for its keys: "
                'Gateway(store="keys.db") on one host, or Gateway(store="redis://...") on several.'
            )
        fallbacks = tuple(self._resolve_fallback(tool, fallback) for fallback in tool.fallbacks)
        return GovernedTool(tool, state or ToolState(tool), fallbacks)

    def register(self, tool: Tool) -> GovernedTool:
        """Add `tool` as the latest version of its name. Raise `ValueError` if that version exists."""
        governed_tool = self.create_governed_tool(tool)
        versions = self._versions.setdefault(tool.name, {})
        if tool.version in versions:
            raise ValueError(f"{tool.name} version {tool.version} is already registered")
        versions[tool.version] = self._latest[tool.name] = governed_tool
        return governed_tool

    def _resolve_fallback(self, tool: Tool, fallback: Any) -> GovernedTool | str:
        """Return the name of `fallback` if it is a name or a latest version here, and otherwise its tool."""
        wrapped_tool = get_wrapped_tool(fallback)
        if wrapped_tool is None and callable(fallback):
            definition = _define_fallback(tool, fallback)
            return GovernedTool(definition, ToolState(definition))
        if isinstance(fallback, Tool):
            wrapped_tool = next((item for item in self.iter_governed() if item.definition is fallback), None)
        target = wrapped_tool or self.find_governed(fallback)
        if target is None:
            return cast(str, fallback)
        name = target.definition.name
        if target.definition.is_write and not tool.is_write:
            raise ValueError(f"{tool.name} is a read, so its fallbacks must not include the write {name}")
        return name if self.find_governed(name) is target else target

    def find_governed(self, name: object, version: object = None) -> GovernedTool | None:
        """Return the tool with `name` at `version` (by default the latest), or None."""
        if not isinstance(name, str):
            return None
        return self._latest.get(name) if version is None else self._versions.get(name, {}).get(str(version))

    def find(self, name: object, version: object = None) -> Tool | None:
        """Like `find_governed`, but return only the definition."""
        governed_tool = self.find_governed(name, version)
        return None if governed_tool is None else governed_tool.definition

    def list_versions(self, name: str) -> list[str]:
        """Return the versions of the tool `name`, in the order of registration."""
        return list(self._versions.get(name, ()))

    def iter_governed(self) -> Iterator[GovernedTool]:
        """Yield every version of every tool, and the fallbacks that are not referenced by name."""
        for versions in self._versions.values():
            for tool in versions.values():
                yield tool
                yield from (fallback for fallback in tool.fallbacks if isinstance(fallback, GovernedTool))

    def __getitem__(self, name: str) -> Tool:
        return self._latest[name].definition

    def __iter__(self) -> Iterator[str]:
        return iter(self._latest)

    def __len__(self) -> int:
        return len(self._latest)


def _define_fallback(tool: Tool, function: Any) -> Tool:
    """Return the definition of a plain `function` that is a fallback of `tool`."""
    inherited = {name: value for name, value in tool.options.items() if name in _INHERITED_OPTIONS}
    options = cast(ToolOptions, inherited)
    options["approval"] = None
    if tool.declared_side_effect is not None:
        options["side_effect"] = tool.declared_side_effect
    argument_names = Tool(function).signature.argument_names
    options["inject"] = [name for name in tool.signature.injected if name in argument_names]
    return Tool(function, **options)
