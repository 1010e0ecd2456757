"""A script that calls observed LangChain tools under OpenInference, with no run. Argument: COLLECTOR_URL."""

import asyncio
import sys

from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from openinference.instrumentation.langchain import LangChainInstrumentor

import toolgauge
from tests.gateway.integrations.application_tracing import set_up_application_tracing


@tool
@toolgauge.observe
def search(query: str) -> str:
    """Search."""
    return "found"


@tool
@toolgauge.observe
async def track(order_id: str) -> str:
    """Track a parcel."""
    return "on its way"


provider = set_up_application_tracing(sys.argv[1], "support", "1")
toolgauge.setup(service="support", release="1", endpoint=sys.argv[1])
RunnableLambda(search.invoke).invoke("before the instrumentor is on")
LangChainInstrumentor().instrument()
RunnableLambda(search.invoke).invoke("returns")
asyncio.run(RunnableLambda(track.ainvoke).ainvoke("A1"))
search.func("outside LangChain")
provider.shutdown()
assert toolgauge.flush(60)
