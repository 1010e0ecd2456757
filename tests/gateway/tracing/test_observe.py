"""`observe`, which emits one span for each call and preserves the function's behavior."""

import asyncio
import contextvars
import functools
import gc
import inspect
import pickle
import random
import runpy
import time
import types

import pytest

import toolgauge
from tests.support.digests import hash_text
from toolgauge._tracing import dispatch


def get_attribute_values(spans, attribute):
    return [span.attributes.get(attribute) for span in spans]


@toolgauge.observe
def search(query: str, limit: int = 3) -> list[str]:
    """Find pages."""
    return [query]


def test_call_emits_one_span_with_digests_and_no_content(spans):
    assert search("cats") == ["cats"]
    (span,) = spans
    assert (span.name, span.parent_id, span.error) == ("execute_tool search", None, None)
    assert span.attributes.pop("toolgauge.tool.version")
    assert span.attributes == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "search",
        "toolgauge.status": "success",
        "toolgauge.input.digest": hash_text('{"limit":3,"query":"cats"}'),
        "toolgauge.output.digest": hash_text('["cats"]'),
    }


def test_observe_preserves_signature_metadata_and_pickling():
    assert str(inspect.signature(search)) == "(query: str, limit: int = 3) -> list[str]"
    assert (search.__name__, search.__doc__) == ("search", "Find pages.")
    assert pickle.loads(pickle.dumps(search)) is search


def test_input_digest_is_the_same_for_positional_keyword_and_default_arguments(spans):
    search("a"), search(query="a"), search("a", 3), search(limit=3, query="a"), search("a", 4)
    digests = get_attribute_values(spans, "toolgauge.input.digest")
    assert len(set(digests[:4])) == 1
    assert digests[4] != digests[0]


def test_input_digest_excludes_a_framework_context_argument(spans):
    class RunContext:
        pass

    @toolgauge.observe
    def look_up(ctx: RunContext, city: str): ...

    look_up(RunContext(), "Oslo")
    assert get_attribute_values(spans, "toolgauge.input.digest") == [hash_text('{"city":"Oslo"}')]


def test_observe_options_become_span_attributes(spans):
    @toolgauge.observe(name="order.refund", version="2", side_effect="write_high", business_key="order_id")
    def refund(order_id): ...

    refund("A1")
    assert spans[0].name == "execute_tool order.refund"
    expected = {
        "toolgauge.tool.version": "2",
        "toolgauge.side_effect": "write_high",
        "toolgauge.business_key": "A1",
        "code.function.name": "refund",
    }
    assert spans[0].attributes.items() >= expected.items()


@pytest.mark.parametrize(
    ("business_key", "expected"),
    [
        ("line", "0"),
        ("order.id", "A1"),
        (("order.id", "line"), '["A1","0"]'),
        (("order.missing", "line"), None),
        (lambda arguments: arguments["order"]["id"].lower(), "a1"),
    ],
)
def test_business_key_is_computed_from_a_path_a_tuple_or_a_function(spans, business_key, expected):
    toolgauge.observe(lambda order, line=0.0: None, business_key=business_key)({"id": "A1"})
    assert get_attribute_values(spans, "toolgauge.business_key") == [expected]


def test_long_business_keys_are_truncated_but_stay_distinct(spans):
    write = toolgauge.observe(lambda key: None, business_key="key")
    write("x" * 10_000 + "a"), write("x" * 10_000 + "b")
    first, second = get_attribute_values(spans, "toolgauge.business_key")
    assert first != second
    assert len(first) == 512


def test_invalid_options_raise_at_decoration():
    with pytest.raises(ValueError, match="side_effect"):
        toolgauge.observe(side_effect="write")
    with pytest.raises(ValueError, match="'order' is not an argument"):
        toolgauge.observe(lambda order_id: None, business_key="order")
    with pytest.raises(TypeError, match="takes a function"):
        toolgauge.observe(object())


def test_exception_propagates_and_its_message_is_redacted(spans):
    error = ValueError("no access with password=hunter2 \ud800")

    @toolgauge.observe
    def failing_tool():
        raise error

    with pytest.raises(ValueError) as exception_info:
        failing_tool()
    assert exception_info.value is error
    assert spans[0].error == "no access with password=[redacted] \ufffd"
    assert get_attribute_values(spans, "error.type") == ["ValueError"]


def test_signature_mismatch_is_recorded_as_invalid_arguments(spans):
    with pytest.raises(TypeError, match="unexpected keyword"):
        search(q="cats")
    with pytest.raises(TypeError):
        toolgauge.observe(lambda: 1 + "a")()
    assert get_attribute_values(spans, "error.type") == ["invalid_arguments", "TypeError"]


def test_returned_error_is_recorded_as_a_failure_and_returned_unchanged(spans):
    result = {"error": "timeout"}
    assert toolgauge.observe(lambda: result)() is result
    assert toolgauge.observe(lambda: result, classify=lambda value: False)() is result
    assert toolgauge.observe(lambda: "", classify=lambda value: None if value else "empty")() == ""
    assert get_attribute_values(spans, "toolgauge.status") == ["timeout", "success", "error"]
    assert get_attribute_values(spans, "error.type") == ["timeout", None, "empty"]


def test_observe_supports_methods_and_callable_objects(spans):
    class Shop:
        @toolgauge.observe
        def instance_method(self, n):
            return n

        @toolgauge.observe
        @classmethod
        def class_method(cls, n):
            return n

        @toolgauge.observe
        @staticmethod
        def static_method(n):
            return n

        async def __call__(self, n):
            return n

    shop = Shop()
    assert [shop.instance_method(1), Shop.class_method(1), shop.static_method(1)] == [1, 1, 1]
    assert asyncio.run(toolgauge.observe(shop)(1)) == 1
    tool_names = get_attribute_values(spans, "gen_ai.tool.name")
    assert tool_names == ["instance_method", "class_method", "static_method", "Shop"]
    assert set(get_attribute_values(spans, "toolgauge.input.digest")) == {hash_text('{"n":1}')}


def test_write_on_different_instances_has_different_input_digests(spans):
    class Account:
        @toolgauge.observe(side_effect="write_high")
        def pay(self, amount): ...

    alice, bob = Account(), Account()
    with toolgauge.run():
        alice.pay(5), bob.pay(5), alice.pay(5)
    first_digest, other_instance_digest, repeat_digest = get_attribute_values(
        spans[:3], "toolgauge.input.digest"
    )
    assert first_digest == repeat_digest != other_instance_digest


def test_observing_twice_emits_one_span(spans):
    toolgauge.observe(search)("a")
    assert len(spans) == 1


def test_nested_call_is_a_child_span(spans):
    toolgauge.observe(lambda: search("a"))()
    search("b")
    inner_span, outer_span, later_span = spans
    assert (inner_span.trace_id, inner_span.parent_id) == (outer_span.trace_id, outer_span.span_id)
    assert later_span.parent_id is None
    assert later_span.trace_id != outer_span.trace_id


@pytest.mark.parametrize("has_sync_wrapper", [False, True])
def test_async_span_lasts_until_completion_or_cancellation(spans, has_sync_wrapper):
    async def sleep_and_return(seconds):
        await asyncio.sleep(seconds)
        return seconds

    observed = toolgauge.observe(
        functools.wraps(sleep_and_return)(lambda seconds: sleep_and_return(seconds))
        if has_sync_wrapper
        else sleep_and_return
    )
    assert inspect.iscoroutinefunction(observed) is not has_sync_wrapper

    async def main():
        assert await observed(0.02) == 0.02
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(observed(600), 0.01)

    asyncio.run(main())
    assert get_attribute_values(spans, "toolgauge.status") == ["success", "cancelled"]
    assert spans[0].end_ns - spans[0].start_ns >= 15e6


def test_abandoned_coroutine_does_not_change_the_current_run(spans):
    @toolgauge.observe
    async def suspended_tool():
        await types.coroutine(lambda: (yield))()

    coroutine = suspended_tool()
    contextvars.Context().run(coroutine.send, None)
    with toolgauge.run() as task:
        del coroutine
        gc.collect()
        assert toolgauge.current_run() is task
    assert spans[0].attributes["toolgauge.status"] == "cancelled"


def test_generator_supports_send_and_throw_and_restores_context_at_each_yield(spans):
    @toolgauge.observe
    def echo():
        try:
            yield (yield "first")
        except KeyError:
            search("inside")
            yield "caught"
        return "done"

    assert inspect.isgeneratorfunction(echo)
    generator = echo()
    yielded_values = [next(generator), generator.send("sent"), generator.throw(KeyError())]
    assert yielded_values == ["first", "sent", "caught"]
    search("outside")
    with pytest.raises(StopIteration, match="done"):
        next(generator)
    inside_span, outside_span, call = spans
    assert (inside_span.parent_id, outside_span.parent_id) == (call.span_id, None)


def test_generator_that_is_closed_early_or_raises_emits_one_span(spans):
    cleanup_calls = []

    @toolgauge.observe
    def pages():
        try:
            yield 1
            raise TimeoutError
        finally:
            cleanup_calls.append(True)

    for _ in pages():
        break
    with pytest.raises(TimeoutError):
        list(pages())
    search("after")
    assert get_attribute_values(spans, "toolgauge.status") == ["success", "timeout", "success"]
    assert (cleanup_calls, spans[-1].parent_id) == ([True, True], None)


def test_async_generator_span_ends_on_exhaustion_close_or_loop_shutdown(spans, caplog):
    cleanup_calls, open_generators = [], []

    @toolgauge.observe
    async def pages():
        try:
            yield (yield 1)
        finally:
            await asyncio.sleep(0)
            cleanup_calls.append(True)

    async def main():
        assert [page async for page in pages()] == [1, None]
        generator = pages()
        assert [await anext(generator), await generator.asend(2)] == [1, 2]
        await asyncio.ensure_future(generator.aclose())
        open_generators.append(pages())
        await anext(open_generators[0])

    assert inspect.isasyncgenfunction(pages)
    asyncio.run(main())
    assert get_attribute_values(spans, "toolgauge.status") == ["success"] * 3
    assert (len(cleanup_calls), caplog.records) == (3, [])


def test_iterator_argument_is_not_consumed(spans):
    assert list(toolgauge.observe(lambda items: items)(iter([1, 2]))) == [1, 2]
    assert (
        get_attribute_values(spans, "toolgauge.input.digest")
        == get_attribute_values(spans, "toolgauge.output.digest")
        == [None]
    )


def test_internal_errors_are_logged_and_not_raised(monkeypatch, caplog):
    def raise_error(*args):
        raise RuntimeError("injected")

    monkeypatch.setattr(dispatch, "event_sink", raise_error)
    with toolgauge.run() as task:
        assert toolgauge.observe(lambda: 7, business_key=raise_error, classify=raise_error)() == 7
    toolgauge.record_outcome(task.id, "failure")
    assert len(caplog.records) == 1
    caplog.clear()


def test_span_ids_are_independent_of_the_global_random_state(spans):
    for _ in range(2):
        random.seed(1)
        search("a")
        assert random.random() == random.Random(1).random()
    assert spans[0].span_id != spans[1].span_id


def test_latency_is_not_negative_when_the_wall_clock_moves_backward(spans, monkeypatch):
    toolgauge.observe(lambda: monkeypatch.setattr(time, "time_ns", lambda: 1))()
    assert spans[0].end_ns >= spans[0].start_ns


def test_default_version_depends_on_code_and_schema_but_not_formatting(spans, tmp_path):
    source = (
        "import pydantic, toolgauge\n"
        "class Order(pydantic.BaseModel):\n    id: str\n"
        "@toolgauge.observe\n"
        "def price(order: list[Order]):\n    return 1\n"
        "price([])\n"
    )
    variants = [
        source,
        "\n\n" + source.replace("return 1", "# why\n    return (1)"),
        source.replace("return 1", "return 2"),
        source.replace("id: str", "id: int"),
    ]
    for index, variant in enumerate(variants):
        (tmp_path / f"{index}.py").write_text(variant)
        runpy.run_path(str(tmp_path / f"{index}.py"))
    for variant in variants[::2]:  # With no source file, as in a REPL.
        exec(variant, {})
    original_version, reformatted_version, *other_versions = get_attribute_values(
        spans, "toolgauge.tool.version"
    )
    assert original_version == reformatted_version
    assert len({original_version, *other_versions}) == 5
