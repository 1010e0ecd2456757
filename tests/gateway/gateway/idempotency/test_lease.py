"""Renewal of the lease on a running write's key."""

import threading

import toolgauge
from tests.support.gateway_tools import register_write_tool
from tests.support.waiting import wait_until


def test_lease_is_renewed_while_the_write_runs(store):
    gateway, resume_event = toolgauge.Gateway(store, lease=0.2), threading.Event()
    register_write_tool(gateway, resume_event.wait, timeout=0.01)
    gateway.call("write", idempotency_key="k")
    [initial_record] = gateway.unsettled()
    wait_until(lambda: gateway.unsettled()[0].active_until > initial_record.active_until + 0.3)
    gateway.settle("write", "k", landed=False, by="ann", force=True)
    resume_event.set()
    # The write then succeeds, and its result overrides the manual release.
    wait_until(lambda: gateway.check(toolgauge.Proposal("write", idempotency_key="k")).value)
