"""MCP's background tasks, with a minimal tasks extension on each real server and on the client."""

import asyncio
import json
from typing import Any, Literal

import pytest
from fastmcp import FastMCP
from fastmcp.server import extensions as fastmcp_extensions
from mcp import Client, types
from mcp.client.extension import ClientExtension, ResultClaim, UnexpectedClaimedResult
from mcp.server import MCPServer
from mcp.server import extension as sdk_extension

import toolgauge
from tests.gateway.integrations.helpers import KEYED_REFUND, REFUND_CALL, select_calls
from toolgauge.integrations import fastmcp, mcp

EXTENSION_ID = "io.modelcontextprotocol/tasks"
COMPLETED_STATE = {"status": "completed", "result": {"content": [{"type": "text", "text": "refunded"}]}}


class TaskHandle(types.Result):
    result_type: Literal["task"] = "task"
    task_id: str
    status: str = "working"
    ttl_ms: int = 60_000


class TaskState(types.Result):
    status: str
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


class GetTaskParams(types.RequestParams):
    task_id: str


class GetTaskRequest(types.Request[GetTaskParams, Literal["tasks/get"]]):
    method: Literal["tasks/get"] = "tasks/get"


async def poll_task(session, handle):
    return await session.send_request(GetTaskRequest(params=GetTaskParams(task_id=handle.task_id)), TaskState)


class ClientTasksExtension(ClientExtension):
    identifier = EXTENSION_ID

    def claims(self):
        async def resolve_task(handle, context):
            return types.CallToolResult.model_validate((await poll_task(context.session, handle)).result)

        return [ResultClaim(result_type="task", model=TaskHandle, resolve=resolve_task)]


class TaskServer:
    """Answers each call with a new task, whose state is `state`. `side` selects what is instrumented."""

    def __init__(self, side, gateway=None, **options):
        self.task_count, self.state = 0, {"status": "working"}
        self.side, self.gateway, self.options = side, gateway, options
        module = fastmcp_extensions if side == "fastmcp" else sdk_extension

        async def get_task(context, params):
            return TaskState(**self.state)

        class ServerTasksExtension(module.ServerExtension if side == "fastmcp" else module.Extension):
            identifier = EXTENSION_ID

            def methods(_):
                return [module.MethodBinding(method="tasks/get", params_type=GetTaskParams, handler=get_task)]

            async def intercept_tool_call(_, params, context, call_next):
                self.task_count += 1
                return TaskHandle(task_id=f"task-{self.task_count}")

        def refund(order_id: str):
            raise AssertionError("only a worker runs the tool")

        if side == "fastmcp":
            server = FastMCP("shop", tools=[refund])
            server.add_extension(ServerTasksExtension())
            self.server = fastmcp.instrument(server, gateway, **options)._mcp_server
        else:
            self.server = MCPServer("shop", extensions=[ServerTasksExtension()])
            self.server.tool()(refund)
            if side == "sdk":
                mcp.instrument(self.server, gateway, **options)

    def run_scenario(self, scenario):
        async def run_client():
            async with Client(self.server, extensions=[ClientTasksExtension()]) as client:
                if self.side == "client":
                    mcp.instrument_client(client, self.gateway, **self.options)
                await scenario(client)

        asyncio.run(run_client())


@pytest.fixture(params=["sdk", "fastmcp", "client"])
def side(request):
    return request.param


def submit_refund(client, **options):
    return client.session.call_tool(*REFUND_CALL, allow_claimed=True, **options)


def get_error_code(result):
    return json.loads(result.content[0].text)["error_code"]


def test_task_holds_key_from_submission_and_settles_it_on_success(side, gateway, spans):
    server = TaskServer(side, gateway, tools=KEYED_REFUND)

    async def call_tools(client):
        with toolgauge.run(id="submitter") as run:
            handle = await submit_refund(client, meta=run.headers())
        await poll_task(client.session, handle)
        assert select_calls(spans, "result_status") == [("interrupted",)]
        assert get_error_code(await submit_refund(client)) == "outcome_unknown"

        server.state = COMPLETED_STATE
        for _ in range(2):
            await poll_task(client.session, handle)
        assert (await submit_refund(client)).content[0].text == "refunded"

    server.run_scenario(call_tools)
    assert (server.task_count, gateway.unsettled()) == (1, [])
    assert select_calls(spans, "result_status", "idempotency_key", "idempotency_outcome", "run_id") == [
        ("interrupted", "A1", "new", "submitter"),
        ("rejected", "A1", "in_flight", None),
        ("success", "A1", "new", "submitter"),
        ("success", "A1", "replayed", None),
    ]


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({"status": "failed", "error": {"code": -32603, "message": "lost"}}, ("error", "task_failed")),
        ({"status": "cancelled"}, ("cancelled", "task_cancelled")),
        ({"status": "completed", "result": {"content": [], "isError": True}}, ("error", "tool_error")),
    ],
)
def test_failed_task_is_recorded_as_failure_and_holds_key(side, state, expected, gateway, spans):
    server = TaskServer(side, gateway, tools=KEYED_REFUND)
    server.state = state

    async def call_tools(client):
        await poll_task(client.session, await submit_refund(client))
        assert get_error_code(await submit_refund(client)) == "outcome_unknown"

    server.run_scenario(call_tools)
    assert select_calls(spans, "result_status", "error_code", "outcome_unknown")[1] == (*expected, True)
    assert (server.task_count, [write.key for write in gateway.unsettled()]) == (1, ["A1"])


def test_confirm_releases_key_only_after_task_ends(side, gateway):
    options = KEYED_REFUND["refund"] | {"confirm": lambda key, arguments: False, "confirm_after": 0}
    server = TaskServer(side, gateway, tools={"refund": options})

    async def call_tools(client):
        handle = await submit_refund(client)
        assert get_error_code(await submit_refund(client)) == "outcome_unknown"
        server.state = {"status": "failed"}
        await poll_task(client.session, handle)
        assert (await submit_refund(client)).task_id == "task-2"

    server.run_scenario(call_tools)


@pytest.mark.parametrize("tools", [None, {"refund": {"side_effect": "read"}}, KEYED_REFUND])
def test_client_resolving_task_receives_its_result(side, tools, gateway, spans):
    server = TaskServer(side, tools and gateway, tools=tools)
    server.state = COMPLETED_STATE

    async def call_tools(client):
        assert (await client.call_tool(*REFUND_CALL)).content[0].text == "refunded"

    server.run_scenario(call_tools)
    assert (server.task_count, select_calls(spans, "result_status")) == (1, [("interrupted",), ("success",)])


def test_unexpected_task_handle_reaches_caller(gateway):
    server = TaskServer("client", gateway, tools=KEYED_REFUND)
    server.state = COMPLETED_STATE

    async def call_tools(client):
        with pytest.raises(UnexpectedClaimedResult) as error_info:
            await client.session.call_tool(*REFUND_CALL)
        assert len(gateway.unsettled()) == 1
        await poll_task(client.session, error_info.value.result)
        assert gateway.unsettled() == []

    server.run_scenario(call_tools)


@pytest.mark.parametrize("is_client_instrumented", [False, True])
def test_collector_counts_task_once(is_client_instrumented, collector, gateway):
    toolgauge.setup(service="shop", release="1", endpoint=collector.url)
    server = TaskServer("sdk", gateway, tools=KEYED_REFUND)
    server.state = COMPLETED_STATE

    async def call_tools(client):
        if is_client_instrumented:
            mcp.instrument_client(client)
        with toolgauge.run(id="submitter") as run:
            await client.call_tool(*REFUND_CALL, meta=None if is_client_instrumented else run.headers())

    server.run_scenario(call_tools)
    assert toolgauge.flush(60)
    assert collector.sql("select run_id, result_status from tool_calls").rows() == [("submitter", "success")]
