"""The model corrects a refund after a `ModelRetry`, then repeats it. The order is refunded once.

The model is scripted and the orders are simulated. Events go to `toolgauge serve`, if that is running.
"""

from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import toolgauge
from toolgauge.integrations.pydantic_ai import Toolgauge

refunds = []


def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    if amount > 20:
        # On its own, `ModelRetry` holds the key, since it could follow a write.
        raise ModelRetry("The order cost 20.") from toolgauge.ToolError("too_much", no_effect=True)
    refunds.append(order_id)
    return "refunded"


calls = [ToolCallPart("refund", {"order_id": "A1", "amount": amount}) for amount in (200, 20, 20)]
turns = iter([*calls, TextPart("Refunded.")])
model = FunctionModel(lambda messages, info: ModelResponse([next(turns)]))

toolgauge.setup(service="pydantic-ai-example", release="1.0.0")
capability = Toolgauge(toolgauge.Gateway(store=":memory:"), tools={"refund": {"idempotency_key": "order_id"}})
agent = Agent(model, name="support", tools=[refund], capabilities=[capability])

print(agent.run_sync("Please refund A1.").output)
print("Refunds:", refunds)
