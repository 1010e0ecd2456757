"""`capture`, which collects events in memory and suspends their export."""

import threading

import toolgauge
from toolgauge import testing


def test_captured_events_are_not_exported(collector):
    toolgauge.setup(service="shop", release="1", endpoint=collector.url)
    observed = toolgauge.observe(name="observed")(lambda: None)
    with testing.capture() as events, toolgauge.run(task_id="t1", labels={"region": "eu"}) as task:
        worker = threading.Thread(target=task.bind(observed))
        worker.start()
        worker.join()
    toolgauge.observe(name="later")(lambda: None)()
    assert toolgauge.flush()
    labels_by_tool = [(event["tool_name"], event["labels"]) for event in events.calls]
    assert labels_by_tool == [("observed", {"region": "eu"})]
    assert [(event["task_id"], event["outcome"]) for event in events.runs] == [("t1", "success")]
    assert collector.connection.sql("SELECT tool_name FROM tool_calls").rows() == [("later",)]
