"""One dialect per framework or semantic convention. To add one, write a module and list it here."""

from toolgauge_collector.ingest.otlp.dialects import (
    adk,
    genai,
    langchain,
    mcp,
    openai_agents,
    openinference,
    openllmetry,
    pydantic_ai,
    smolagents,
    strands,
    vercel,
)
from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect

# For each field the first non-NULL value wins, so frameworks precede the conventions that they override.
DIALECTS: tuple[Dialect, ...] = (
    adk.DIALECT,
    langchain.OPENINFERENCE,
    langchain.OPENLLMETRY,
    openai_agents.OPENINFERENCE,
    openai_agents.OPENLLMETRY,
    pydantic_ai.DIALECT,
    smolagents.DIALECT,
    strands.DIALECT,
    vercel.DIALECT,
    mcp.DIALECT,
    genai.DIALECT,
    openinference.DIALECT,
    openllmetry.DIALECT,
)
