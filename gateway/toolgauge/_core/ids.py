"""Random identifiers for traces, spans and tool calls."""

import random
from typing import Final

from toolgauge._core.fork_hooks import call_after_fork

# A private generator: applications seed the `random` module, and spans with equal ids are deduplicated.
_generator: Final = random.Random()
call_after_fork(_generator.seed)

# Exported so that `Span` generates its id without a Python function call.
generate_random_bits: Final = _generator.getrandbits


def generate_trace_id() -> int:
    """Return a 128-bit id. It is never 0, which W3C trace context defines as invalid."""
    return generate_random_bits(128) or 1


def generate_call_id() -> str:
    return "call_" + generate_random_bits(64).to_bytes(8).hex()
