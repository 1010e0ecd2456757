"""A refund times out after it has taken effect. The model retries it, and the gateway rejects the retry.

The model is scripted and the orders are simulated. Events go to `toolgauge serve`, if that is running.
"""

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import toolgauge
from toolgauge.integrations.openai_agents import instrument

set_tracing_disabled(True)  # The Agents SDK would upload its traces.
refunds = []


@function_tool
def refund(order_id: str) -> str:
    """Refund an order."""
    refunds.append(order_id)
    raise TimeoutError("the reply was lost")


turns = [[function_call("refund", {"order_id": "A1"}, call_id=call_id)] for call_id in ("1", "2")]
model = ScriptedModel([*turns, [assistant_message("Your refund is being checked.")]])
agent = Agent(name="support", model=model, tools=[refund])

toolgauge.setup(service="openai-agents-example", release="1.0.0")
instrument(agent, toolgauge.Gateway(store=":memory:"), tools={"refund": {"business_key": "order_id"}})

print(Runner.run_sync(agent, "Please refund A1.").final_output)
print("Refunds:", refunds)
