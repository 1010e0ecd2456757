"""Redaction of events before export, by default and with `setup(redact=)`."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import toolgauge
from tests.support.otlp_receiver import decode_attributes
from tests.support.redaction_cases import EMAIL, IBAN, format_digest
from toolgauge import testing


@toolgauge.observe(business_key="email")
def notify(name, email=EMAIL):
    raise LookupError(f"{name} has no mailbox at {email}")


def test_neither_spool_nor_application_span_contains_personal_data(stopped_receiver, tmp_path):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    toolgauge.setup("shop", "1", stopped_receiver.url, tracer_provider=provider)
    with pytest.raises(LookupError, match="Jane Doe has no mailbox at jane"), toolgauge.run(tenant=EMAIL):
        toolgauge.observe(lambda: notify("Jane Doe"))()
    toolgauge.flush(0)

    spans = exporter.get_finished_spans()
    # The enclosing call and the run get the same exception, without the arguments that it quotes.
    assert [span.status.description for span in spans] == ["[redacted] has no mailbox at [redacted]"] * 3
    assert spans[0].attributes["toolgauge.business_key"] == format_digest(EMAIL)
    assert {span.attributes["toolgauge.label.tenant"] for span in spans} == {format_digest(EMAIL)}
    spool_text = "".join(path.read_text() for path in (tmp_path / "spool").rglob("*.jsonl"))
    assert "has no mailbox" in spool_text and "jane" not in spool_text.lower()


def test_gateway_redacts_the_event_but_not_the_store_or_the_result(events):
    gateway = toolgauge.Gateway(store=":memory:")

    @gateway.tool(idempotency_key=("order", "iban"), business_key="order")
    def pay(order: str, iban: str, holder: str) -> None:
        raise TimeoutError(f"no answer about {holder}")

    arguments = {"order": "ORD-1", "iban": IBAN, "holder": "Jane Doe"}
    result = gateway.call("pay", arguments, reason=f"{EMAIL} asked")
    (call,) = events.calls
    assert (call["business_key"], call["reason"]) == ("ORD-1", "[redacted] asked")
    assert call["idempotency_key"] == f'["ORD-1","{format_digest(IBAN)}"]'
    assert call["error_message"] == "no answer about [redacted]"
    assert result.message == "no answer about Jane Doe"
    assert [write.key for write in gateway.unsettled()] == [f'["ORD-1","{IBAN}"]']


def test_custom_redactor_applies_to_messages_and_keeps_keys_distinct(stopped_receiver):
    toolgauge.setup(
        "shop",
        "1",
        stopped_receiver.url,
        redact=lambda text: text.replace("mailbox", "<x>").replace("P-1", ""),
    )
    toolgauge.setup("shop", "2", stopped_receiver.url)
    with testing.capture() as events:
        for key in ("P-1", "P-1P-1", "ORD-1"):
            with pytest.raises(LookupError):
                notify("Jane", key)
    business_keys = [call["business_key"] for call in events.calls]
    assert business_keys == [*map(format_digest, ["P-1", "P-1P-1"]), "ORD-1"]
    assert events.calls[2]["error_message"] == "[redacted] has no <x> at [redacted]"


@pytest.mark.parametrize("redact", [lambda text: {}[text], lambda text: None, lambda text: notify(text)])
def test_failing_custom_redactor_masks_the_whole_text(stopped_receiver, caplog, redact):
    toolgauge.setup("shop", "1", stopped_receiver.url, redact=redact)
    with testing.capture() as events, pytest.raises(LookupError, match="Jane has no mailbox"):
        notify("Jane", "ORD-1")
    call = events.calls[-1]
    assert (call["error_message"], call["business_key"]) == ("[redacted]", format_digest("ORD-1"))
    assert "setup(redact=)" in caplog.text and "ORD-1" not in caplog.text


def test_redact_must_be_callable():
    with pytest.raises(TypeError, match="redact must be a function from str to str, got bool"):
        toolgauge.setup(redact=True)


@pytest.mark.parametrize(
    ("start_method", "redactor_source", "expected"),
    [
        ("fork", "lambda text: redact_name(text)", "no <patient>"),
        ("spawn", "redact_name", "no <patient>"),
        ("forkserver", "redact_name", "no <patient>"),
        ("spawn", "lambda text: redact_name(text)", "[redacted]"),
    ],
)
def test_worker_applies_the_custom_redactor_or_masks_the_whole_text(
    receiver, run_script, start_method, redactor_source, expected
):
    run_script(f"""
        import multiprocessing
        def redact_name(text):
            return text.replace("Jane", "<patient>")
        def call_tool():
            toolgauge.observe(name="find")(lambda: {{"error": "no Jane"}})()
        if __name__ == "__main__":
            toolgauge.setup("shop", "1", {receiver.url!r}, redact={redactor_source})
            with multiprocessing.get_context({start_method!r}).Pool(1) as pool:
                pool.apply(call_tool)
    """)
    (call,) = receiver.calls
    assert decode_attributes(call.proto.attributes)["gen_ai.tool.name"] == "find"
    assert call.proto.status.message == expected
