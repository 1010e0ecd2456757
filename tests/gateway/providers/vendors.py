"""One interface to each vendor's real client library, connected to a scripted model server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from toolgauge import providers


class ScriptedModelServer(ThreadingHTTPServer):
    """Answers each request with the next of `replies`, and keeps the bodies in `requests`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ScriptedReplyHandler)
        self.replies, self.requests = [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _ScriptedReplyHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        reply = self.server.replies.pop(0)
        body = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(200)
        self.send_header(
            "Content-Type", "text/event-stream" if isinstance(reply, str) else "application/json"
        )
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def to_json_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class Vendor:
    """A conversation through one vendor's client.

    A subclass's `build_reply` builds a response body from (call id, tool name, arguments) tuples. Its
    `get_tool_schemas` and `get_tool_results` parse a request body.
    """

    # The names under which this vendor sees the `gateway` fixture's tools.
    refund_name = "order_refund_create"
    lookup_name = "order_get"

    def __init__(self, model_server):
        self.model_server, self.history = model_server, self.build_initial_history()
        self.client = self.create_client(model_server.url)

    def build_initial_history(self):
        return [{"role": "user", "content": "Hello"}]

    def run_turn(self, toolset, *calls, **request_options):
        """Have the model make `calls`. Return the turn, and the (call id, result) pairs sent back."""
        self.model_server.replies += [self.build_reply(calls), self.build_reply([])]
        response = self.send_request(toolset.request(**request_options))
        turn = toolset.run(response)
        self.history += [*self.get_model_messages(response), *turn.messages]
        assert not toolset.run(self.send_request(toolset.request()))
        return turn, self.get_tool_results(self.model_server.requests[-1])


class OpenAIChatVendor(Vendor):
    toolset_class = providers.OpenAIChat
    docs_block_index = 1

    def create_client(self, url):
        return pytest.importorskip("openai").OpenAI(base_url=url, api_key="dummy", max_retries=0)

    def send_request(self, request_options):
        return self.client.chat.completions.create(model="m", messages=self.history, **request_options)

    def get_model_messages(self, response):
        return [response.choices[0].message]

    @staticmethod
    def build_reply(calls, is_truncated=False):
        call_items = [
            {
                "id": call_id,
                "type": "function",
                "function": {"name": name, "arguments": to_json_text(arguments)},
            }
            for call_id, name, arguments in calls
        ]
        message = {"role": "assistant"} | ({"tool_calls": call_items} if call_items else {"content": "Done."})
        stop_reason = "length" if is_truncated else "tool_calls" if call_items else "stop"
        choice = {"index": 0, "message": message, "finish_reason": stop_reason}
        return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}

    def get_tool_schemas(self, request):
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in request["tools"]}

    def get_tool_results(self, request):
        result_items = [item for item in request["messages"] if item["role"] == "tool"]
        return [(item["tool_call_id"], json.loads(item["content"])) for item in result_items]


class OpenAIResponsesVendor(OpenAIChatVendor):
    toolset_class = providers.OpenAIResponses
    docs_block_index = 2

    def send_request(self, request_options):
        return self.client.responses.create(model="m", input=self.history, **request_options)

    def get_model_messages(self, response):
        return response.output

    @staticmethod
    def build_reply(calls, is_truncated=False):
        call_items = [
            {
                "type": "function_call",
                "id": f"fc_{call_id}",
                "call_id": call_id,
                "name": name,
                "arguments": to_json_text(arguments),
            }
            for call_id, name, arguments in calls
        ]
        if is_truncated:
            call_items[-1]["status"] = "incomplete"
        return {
            "id": "r",
            "object": "response",
            "output": [{"type": "reasoning", "id": "t", "summary": []}, *call_items],
        }

    def get_tool_schemas(self, request):
        return {tool["name"]: tool["parameters"] for tool in request["tools"]}

    def get_tool_results(self, request):
        result_items = [item for item in request["input"] if item.get("type") == "function_call_output"]
        return [(item["call_id"], json.loads(item["output"])) for item in result_items]


class AnthropicVendor(Vendor):
    toolset_class = providers.Anthropic
    docs_block_index = 3

    def create_client(self, url):
        return pytest.importorskip("anthropic").Anthropic(base_url=url, api_key="dummy", max_retries=0)

    def send_request(self, request_options):
        return self.client.messages.create(model="m", max_tokens=99, messages=self.history, **request_options)

    def get_model_messages(self, response):
        return [{"role": "assistant", "content": response.content}]

    @staticmethod
    def build_reply(calls, is_truncated=False):
        call_items = [
            {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
            for call_id, name, arguments in calls
        ]
        stop_reason = "max_tokens" if is_truncated else "tool_use" if call_items else "end_turn"
        content = [{"type": "text", "text": "Let me see."}, *call_items]
        return {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": stop_reason,
        }

    def get_tool_schemas(self, request):
        return {tool["name"]: tool["input_schema"] for tool in request["tools"]}

    def get_tool_results(self, request):
        blocks = request["messages"][-1]["content"]
        assert request["messages"][-1]["role"] == "user"
        results = [(block["tool_use_id"], json.loads(block["content"])) for block in blocks]
        assert [block["is_error"] for block in blocks] == [
            result["status"] != "success" for _, result in results
        ]
        return results


class GeminiVendor(Vendor):
    toolset_class = providers.Gemini
    docs_block_index = 4
    refund_name = "order.refund.create"
    lookup_name = "order.get"

    def build_initial_history(self):
        return [{"role": "user", "parts": [{"text": "Hello"}]}]

    def create_client(self, url):
        genai = pytest.importorskip("google.genai", reason="needs google-genai, which is not installed")
        return genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": url})

    def send_request(self, request_options):
        return self.client.models.generate_content(model="m", contents=self.history, config=request_options)

    def get_model_messages(self, response):
        return [response.candidates[0].content]

    @staticmethod
    def build_reply(calls):
        call_items = [
            {"functionCall": {"name": name, "args": arguments} | ({"id": call_id} if call_id else {})}
            for call_id, name, arguments in calls
        ]
        return {
            "candidates": [{"content": {"role": "model", "parts": [{"text": "Let me see."}, *call_items]}}]
        }

    def get_tool_schemas(self, request):
        (tool,) = request["tools"]
        # The API accepts either spelling, and versions of the client differ in which they send.
        return {
            function["name"]: function.get("parametersJsonSchema") or function["parameters_json_schema"]
            for function in tool["functionDeclarations"]
        }

    def get_tool_results(self, request):
        result_items = [part["functionResponse"] for part in request["contents"][-1]["parts"]]
        results = [(item.get("id"), *item["response"].values()) for item in result_items]
        expected_keys = [["output" if result["status"] == "success" else "error"] for _, result in results]
        assert [[*item["response"]] for item in result_items] == expected_keys
        return results


class GeminiInteractionsVendor(GeminiVendor):
    toolset_class = providers.GeminiInteractions
    docs_block_index = None

    def build_initial_history(self):
        return [{"type": "user_input", "content": [{"type": "text", "text": "Hello"}]}]

    def send_request(self, request_options):
        return self.client.interactions.create(model="m", input=self.history, **request_options)

    def get_model_messages(self, response):
        return response.steps

    @staticmethod
    def build_reply(calls):
        call_items = [
            {"type": "function_call", "id": call_id, "name": name, "arguments": arguments}
            for call_id, name, arguments in calls
        ]
        return {"id": "i", "status": "requires_action" if call_items else "completed", "steps": call_items}

    def get_tool_schemas(self, request):
        return {tool["name"]: tool["parameters"] for tool in request["tools"]}

    def get_tool_results(self, request):
        result_items = [item for item in request["input"] if item["type"] == "function_result"]
        return [(item["call_id"], json.loads(item["result"])) for item in result_items]


VENDOR_CLASSES = [
    OpenAIChatVendor,
    OpenAIResponsesVendor,
    AnthropicVendor,
    GeminiVendor,
    GeminiInteractionsVendor,
]
