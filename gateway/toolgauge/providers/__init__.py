"""Expose a gateway's tools in each model provider's format, for an agent loop that calls the API directly.

No provider's library is imported: definitions and messages are built as dicts and lists.
"""

from toolgauge.providers._anthropic import Anthropic
from toolgauge.providers._gemini import Gemini, GeminiInteractions
from toolgauge.providers._mcp import MCP, mcp_definition, mcp_result
from toolgauge.providers._openai import OpenAIChat, OpenAIResponses
from toolgauge.providers._toolset import Toolset, Turn

__all__ = [
    "MCP",
    "Anthropic",
    "Gemini",
    "GeminiInteractions",
    "OpenAIChat",
    "OpenAIResponses",
    "Toolset",
    "Turn",
    "mcp_definition",
    "mcp_result",
]
