"""A LangGraph resume runs the tool node again, and the gateway replays the completed refund.

The model is scripted and the orders are simulated. Events go to `toolgauge serve`, if that is running.
"""

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

import toolgauge
from toolgauge.integrations.langchain import instrument

refunds = []


def refund(order_id: str) -> str:
    """Refund an order."""
    refunds.append(order_id)
    return "refunded"


def ask(question: str) -> str:
    """Ask the customer."""
    return interrupt(question)


def call_model(state: MessagesState) -> dict:
    calls = [
        {"id": "1", "name": "refund", "args": {"order_id": "A1"}},
        {"id": "2", "name": "ask", "args": {"question": "Shall I email the receipt?"}},
    ]
    return {"messages": [AIMessage("", tool_calls=calls)]}


builder = StateGraph(MessagesState).add_sequence([("model", call_model), ("tools", ToolNode([refund, ask]))])
agent = builder.add_edge(START, "model").compile(checkpointer=InMemorySaver())

toolgauge.setup(service="langchain-example", release="1.0.0")
gateway = toolgauge.Gateway(store=":memory:")
agent = instrument(agent, gateway, tools={"refund": {"side_effect": "write_low"}})

thread_config = {"configurable": {"thread_id": "ticket-1"}}
agent.invoke({"messages": ["Please refund A1."]}, thread_config)
agent.invoke(Command(resume="yes"), thread_config)
print("Refunds:", refunds)
