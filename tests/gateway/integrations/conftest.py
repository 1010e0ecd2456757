"""Turn off every framework's telemetry, in this process and in those that the tests start."""

import os

os.environ |= {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "TRACELOOP_TELEMETRY": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
}
