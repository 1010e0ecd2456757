"""Builders for the JSON Schemas and tool lists in the contract tests."""

STRING, INTEGER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}


def build_tool_list(schema=None, **fields):
    return {"tools": [{"name": "tool", "inputSchema": schema or {"type": "object"}, **fields}]}


def build_object(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def build_closed_object(*required, **properties):
    return build_object(required, **properties) | {"additionalProperties": False}


def build_array(items, **keywords):
    return {"type": "array", "items": items, **keywords}
