"""The pytest plugin, which provides the `tool_events` and `tool_sandbox` fixtures."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from toolgauge._gateway.gateway import Gateway
from toolgauge.testing._capture import Events, capture
from toolgauge.testing._sandbox import Sandbox


@pytest.fixture
def tool_events() -> Iterator[Events]:
    """The `Events` of the test's tool calls and runs, which are not sent to a collector."""
    with capture() as events:
        yield events


@pytest.fixture
def tool_sandbox() -> Iterator[Callable[[Gateway], Sandbox]]:
    """A function that takes a gateway and returns its `Sandbox`, which is active until the test ends."""
    with ExitStack() as stack:
        yield lambda gateway: stack.enter_context(Sandbox(gateway))
