"""A Pydantic AI support agent with a scripted model, so it needs no API key. Its orders are simulated.

    toolgauge serve
    python examples/support_agent.py 1.0.0
    python examples/support_agent.py 1.1.0
    toolgauge compare 1.0.0 1.1.0

Release 1.1.0 moves order lookups to a backend that often times out.
"""

import argparse
import random
import time

from pydantic_ai import Agent, ModelRetry, UnexpectedModelBehavior
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

import toolgauge

TIMEOUT_RATES = {"1.0.0": 0.01, "1.1.0": 0.4}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("release", choices=TIMEOUT_RATES)
parser.add_argument("--tasks", type=int, default=200)
parser.add_argument("--endpoint", help="collector URL (default: http://localhost:4318)")
options = parser.parse_args()
rng = random.Random(options.release)


def generate_scripted_response(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    """Return the next step: get the order, search the policy, refund, answer. Repeat a failed step."""
    order_id = str(messages[0].parts[-1].content).split()[-1]
    steps = [
        ToolCallPart("get_order", {"order_id": order_id}),
        ToolCallPart("search_docs", {"query": "refund policy"}),
        ToolCallPart("refund", {"order_id": order_id, "amount": 20}),
        TextPart("Your refund is on its way."),
    ]
    completed_step_count = sum(
        isinstance(part, ToolReturnPart) for message in messages for part in message.parts
    )
    return ModelResponse([steps[completed_step_count]])


toolgauge.setup(service="support-agent", release=options.release, endpoint=options.endpoint)
agent = Agent(FunctionModel(generate_scripted_response), retries=1)


@agent.tool_plain
@toolgauge.observe(side_effect="read")
def get_order(order_id: str) -> dict[str, object]:
    """Look up an order."""
    time.sleep(rng.uniform(0.002, 0.004))
    if rng.random() < TIMEOUT_RATES[options.release]:
        raise ModelRetry("The order service timed out.") from TimeoutError()
    return {"order_id": order_id, "paid": 20}


@agent.tool_plain
@toolgauge.observe(side_effect="read")
def search_docs(query: str) -> list[str]:
    """Search the help centre."""
    time.sleep(rng.uniform(0.002, 0.004))
    return [f"All about our {query}"]


@agent.tool_plain
@toolgauge.observe(side_effect="write_high", business_key="order_id")
def refund(order_id: str, amount: float) -> dict[str, object]:
    """Refund an order."""
    time.sleep(rng.uniform(0.002, 0.004))
    return {"order_id": order_id, "refunded": amount}


for task_index in range(options.tasks):
    with toolgauge.run(task_id=f"refund-{task_index}") as task:
        try:
            agent.run_sync(f"Please refund order A{task_index}")
        except UnexpectedModelBehavior as error:
            task.fail(str(error))

if not toolgauge.flush():
    raise SystemExit("Could not export the events to the collector. Is `toolgauge serve` running?")
print(f"Ran {options.tasks} tasks as release {options.release}.")
