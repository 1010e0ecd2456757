"""Check tool definitions for what a model needs to call them and the gateway needs to govern them."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Final, NamedTuple

from toolgauge.contracts._normal_form import (
    JSON_TYPES,
    LOWER,
    UPPER,
    Conjunction,
    SchemaTooComplexError,
    to_normal_form,
)
from toolgauge.contracts._schema_graph import ACCEPT_ALL, InvalidSchemaError, Node, build_schema_graph
from toolgauge.contracts._tool_list import (
    ContractError,
    ToolEntry,
    format_path,
    get_output_schema,
    get_side_effect,
    read_tools,
)

#: The names of the lint rules, in the order in which a tool's findings are reported.
RULES: Final = (
    "description",
    "arguments",
    "side-effect",
    "scopes",
    "key",
    "errors",
    "output",
    "timeout",
    "catch-all",
)
_MIN_DESCRIPTION_WORDS: Final = 5
# Splits camelCase and snake_case. In Chinese and Japanese text, two characters count as a word.
_WORD_PATTERN: Final = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[\u3040-\u9fff]{1,2}|[^\W\d_]+")
_INTERPRETER_WORDS: Final = {
    "sql",
    "shell",
    "bash",
    "sh",
    "zsh",
    "powershell",
    "cmd",
    "terminal",
    "repl",
    "eval",
}
_CODE_WORDS: Final = {"command", "code", "script", "statement", "expression", "python", "javascript"}
_EXECUTION_WORDS: Final = {"run", "exec", "execute", "evaluate", "raw", "interpreter"}
_DATABASE_WORDS: Final = {"db", "database", "postgres", "postgresql", "mysql", "sqlite"}
_EXECUTION_DESCRIPTION_PATTERN: Final = re.compile(
    r"(?i)\b(?:(?:run|execut|evaluat)\w* (?:[\w-]+ ){0,3}?(?:sql|select|shell|bash|python|javascript)\b"
    r"|(?:arbitrary|raw) (?:[\w-]+ )?(?:sql|commands?|code|scripts?|quer(?:y|ies)|https?)\b)"
)

_ArgumentPath = tuple[str, ...]


class Finding(NamedTuple):
    """One violation of a lint rule.

    Attributes:
        tool: The tool's name.
        rule: One of `RULES`.
        path: The argument's path, such as `lines[].sku`. Empty for a finding about the whole tool.
        problem: What to change.
    """

    tool: str
    rule: str
    path: str
    problem: str


def lint(tools: object, *, ignore: Iterable[str] = ()) -> list[Finding]:
    """Check each tool's definition against `RULES`.

    Args:
        tools: A `Gateway` or a parsed tool list, as for `diff`.
        ignore: The rules to skip. `RULE` skips it for every tool, and `TOOL:RULE` for the tools whose
            name matches the glob pattern `TOOL`.

    Returns:
        The findings, in the order of the tools and then of `RULES`.

    Raises:
        ContractError: If `tools` is not a tool list, or `ignore` names an unknown rule.
    """
    exclusions = [entry.rpartition(":")[::2] for entry in ([ignore] if isinstance(ignore, str) else ignore)]
    if unknown_rules := [rule for _, rule in exclusions if rule not in RULES]:
        raise ContractError(
            f"ignore: there is no rule {unknown_rules[0]!r}. The rules are {', '.join(RULES)}."
        )
    return [
        Finding(name, rule, path, problem)
        for name, tool in read_tools(tools, "the list").items()
        for rule, path, problem in _check_tool(tool)
        if not any(
            rule == ignored_rule and fnmatchcase(name, pattern or "*") for pattern, ignored_rule in exclusions
        )
    ]


def _check_tool(tool: ToolEntry) -> Iterator[tuple[str, str, str]]:
    """Yield the rule, path and problem of each finding."""
    informative_words = {*_split_words(tool.get("description", ""))} - {*_split_words(tool["name"])}
    if len(informative_words) < _MIN_DESCRIPTION_WORDS:
        yield "description", "", "Say what it does, when to use it and what it returns."
    code_argument = None
    try:
        graph = build_schema_graph(tool["inputSchema"])
        argument_problems = dict(_find_unconstrained_arguments(graph))
        code_argument = _find_code_argument(tool, graph)
    except InvalidSchemaError as error:
        argument_problems = {(): f"Its inputSchema {error}."}
    except (SchemaTooComplexError, RecursionError, re.error):
        argument_problems = {(): "Its inputSchema is too complex to check. Simplify it."}
    yield from (("arguments", format_path(path), problem) for path, problem in argument_problems.items())
    side_effect = get_side_effect(tool)
    if side_effect is None or tool.get("sideEffectDeclared") is False:
        yield "side-effect", "", "Declare it as read, write_low or write_high."
    if not tool["scopes"]:
        yield "scopes", "", "Any run may call it. Name the scopes that it needs."
    if side_effect not in (None, "read") and not tool.get("idempotencyKey"):
        yield "key", "", "Give it an idempotency_key rule: a model that retries may invent a new key."
    if not tool.get("errors"):
        yield "errors", "", "Give advice for its error codes, so that the model can recover."
    if not get_output_schema(tool):
        yield "output", "", "Give it an output schema, so that a wrong result is caught."
    if not tool.get("timeout"):
        yield "timeout", "", "Give it a timeout, so that it can't hang the run."
    if code_argument is not None:
        yield "catch-all", code_argument, "It does whatever the model writes. Offer narrow tools instead."


def _split_words(text: str) -> list[str]:
    return [word.lower() for word in _WORD_PATTERN.findall(text)]


def _find_unconstrained_arguments(root: Node) -> Iterator[tuple[_ArgumentPath, str]]:
    """Yield the path and problem of each argument, at any depth, that has no type or no bounds."""
    queue: deque[tuple[_ArgumentPath, tuple[Node, ...]]] = deque([((), (root,))])
    visited_keys = set()
    while queue:
        path, nodes = queue.popleft()
        for conjunction in to_normal_form(nodes):
            accepts_every_type = len(conjunction.json_types) == len(JSON_TYPES)
            if path and accepts_every_type and not conjunction.get_keyword_values("enum"):
                yield path, "Give it a type."
                continue
            # A definition with several references is reported at the first.
            key = frozenset(id(atom) for atom in conjunction.atoms if atom.keys() - {"allOf"})
            if key in visited_keys:
                continue
            visited_keys.add(key)
            for json_type in conjunction.json_types if path else ["object"]:
                if conjunction.get_listed_values(json_type) is None:
                    if problem := _describe_missing_constraint(conjunction, json_type, path):
                        yield path, problem
                    for segment, child_nodes in _iter_children(conjunction, json_type):
                        queue.append(((*path, segment), child_nodes))


def _describe_missing_constraint(conjunction: Conjunction, json_type: str, path: _ArgumentPath) -> str | None:
    if json_type == "string":
        is_constrained = any(map(conjunction.get_keyword_values, ("pattern", "format", "maxLength")))
        if is_constrained or path == ("idempotency_key",):  # The gateway adds that argument.
            return None
        return "Give it an enum, a pattern, a format or a maxLength."
    if json_type == "array":
        return None if conjunction.get_size_range(json_type)[1] < math.inf else "Give it a maxItems."
    if json_type == "object":
        additional_nodes = conjunction.get_keyword_values("additionalProperties")
        lists_properties = (conjunction.property_names or not path) and not additional_nodes
        return None if lists_properties or any(additional_nodes) else "List its fields, and refuse others."
    is_bounded = all(conjunction.get_declared_bound(sign).limit < math.inf for sign in (UPPER, LOWER))
    return None if is_bounded else "Give it a minimum and a maximum."


def _iter_children(conjunction: Conjunction, json_type: str) -> Iterator[tuple[str, tuple[Node, ...]]]:
    """Yield the path segment and the nodes of each item or property."""
    if json_type == "array":
        prefix_length = conjunction.prefix_length
        for index in range(int(min(prefix_length + 1, conjunction.get_size_range(json_type)[1]))):
            yield f"[{index}]" if index < prefix_length else "[]", conjunction.get_item_nodes(index)
    elif json_type == "object":
        for name in conjunction.property_names:
            yield name, conjunction.get_property_nodes(name) or (ACCEPT_ALL,)
        yield from (("*", (node,)) for node in conjunction.get_keyword_values("additionalProperties") if node)


def _find_code_argument(tool: ToolEntry, graph: Node) -> str | None:
    """Return the free-text argument that the tool appears to execute, judging by names and description."""
    arguments = {
        name: to_normal_form(conjunction.get_property_nodes(name))
        for conjunction in to_normal_form([graph])
        for name in conjunction.property_names
    }
    free_text_names = [
        name
        for name, conjunctions in arguments.items()
        if name != "idempotency_key" and any(map(_accepts_free_text, conjunctions))
    ]
    tool_words = set(_split_words(tool["name"]))
    has_execution_word = bool(tool_words & _EXECUTION_WORDS)
    for name in free_text_names:
        words = _split_words(name) or [""]
        if (
            words[-1] in _INTERPRETER_WORDS - {"terminal"}
            or words == ["command"]
            or (has_execution_word and {*words} <= _CODE_WORDS)
            or (words[-1] == "query" and tool_words & _DATABASE_WORDS)
            or (words[-1] in ("url", "endpoint") and "method" in arguments)
        ):
            return name
    executes_code = (
        (
            tool_words & _INTERPRETER_WORDS
            and (has_execution_word or len(tool_words) == 1 or "query" in tool_words)
        )
        or (has_execution_word and tool_words & _CODE_WORDS)
        or _EXECUTION_DESCRIPTION_PATTERN.search(tool.get("description", ""))
    )
    return free_text_names[0] if executes_code and free_text_names else None


def _accepts_free_text(conjunction: Conjunction) -> bool:
    """Return whether it accepts any string or array of strings. `maxLength` does not make code safe."""
    if "string" in conjunction.json_types:
        return not (conjunction.get_keyword_values("enum") or conjunction.get_keyword_values("pattern"))
    items = to_normal_form(conjunction.get_item_nodes(0)) if "array" in conjunction.json_types else []
    return any("string" in item.json_types and _accepts_free_text(item) for item in items)
