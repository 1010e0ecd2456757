"""Chat transcripts in each supported format, for import tests."""

import json


def build_openai_transcript(arguments, result):
    """Return a transcript with one call of the tool `pay`."""
    call = {"id": "c1", "function": {"name": "pay", "arguments": json.dumps(arguments)}}
    messages = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
    ]
    return {"messages": messages}


def build_anthropic_transcript(arguments, result):
    """Return a transcript with one call of the tool `pay`."""
    call = {"type": "tool_use", "id": "c1", "name": "pay", "input": arguments}
    reply = {"type": "tool_result", "tool_use_id": "c1", "content": result}
    return {"messages": [{"role": "assistant", "content": [call]}, {"role": "user", "content": [reply]}]}


def _build_openai_turn(*calls):
    tool_calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": "{ }"}}
        for call_id, name in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


# Each list has three calls with a result: a successful lookup, a failed refund and a successful refund.
OPENAI_MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "Refund it"}]},
    _build_openai_turn(("1", "lookup"), ("2", "refund")),
    {"role": "tool", "tool_call_id": "2", "content": "Error: closed"},
    {"role": "tool", "tool_call_id": "1", "content": '{"error": ""}'},
    _build_openai_turn(("1", "unanswered")),
    _build_openai_turn(("1", "refund")),
    {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": "done"}]},
]
ANTHROPIC_MESSAGES = [
    {"role": "user", "content": "Refund it"},
    *(
        message
        for name, is_error in (("lookup", False), ("refund", True), ("refund", False))
        for message in (
            {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": name, "input": {}}]},
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "t", "content": "x", "is_error": is_error}
                ],
            },
        )
    ),
]
RESPONSES_API_ITEMS = [
    item
    for name, output in (("lookup", "ok"), ("refund", '{"error": "closed"}'), ("refund", "ok"))
    for item in (
        {"type": "function_call", "call_id": "c", "name": name, "arguments": "{}", "status": "completed"},
        {"type": "function_call_output", "call_id": "c", "output": output},
    )
]
