"""Build the gateway's `Proposal` for an invocation, deriving an idempotency key for a write that has none."""

from collections.abc import Mapping
from typing import Any

from toolgauge._core.digests.hashing import compute_digest, to_canonical_text
from toolgauge._gateway.result import Proposal
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.validation.arguments import parse_arguments
from toolgauge._gateway.validation.validators import SchemaValidationError
from toolgauge._tracing.run import current_run
from toolgauge.integrations._bounded_dict import BoundedDict
from toolgauge.integrations._invocation import Invocation

# (run id, tool name, argument digest)
WriteIdentity = tuple[str, str, str | None]

# A model repeats a write that timed out under a new call id. The repeat must get the same key.
_unknown_outcome_keys: BoundedDict[str | None] = BoundedDict()


def build_proposal(invocation: Invocation, tool: Tool) -> tuple[Proposal, WriteIdentity | None]:
    """Return the proposal, and the write's identity if its key was derived here, inside a run."""
    proposal = Proposal(tool.name, invocation.arguments, call_id=invocation.call_id)
    if not tool.is_write or tool.key_rule is not None:
        return proposal, None
    if (invocation_id := invocation.get_invocation_id()) is None:
        return proposal, None
    try:
        arguments: Mapping[str, Any] = parse_arguments(invocation.arguments)
    except SchemaValidationError:
        return proposal, None
    if tool.signature.key_argument and arguments.get(tool.signature.key_argument):
        return proposal, None
    canonical_arguments, run = to_canonical_text(arguments), current_run()
    write_identity = None if run is None else (run.id, tool.name, compute_digest(canonical_arguments))
    proposal.idempotency_key = (
        _unknown_outcome_keys.get(write_identity)
        or f"call-{compute_digest([invocation_id, canonical_arguments])}"
    )
    return proposal, write_identity


def record_unknown_outcome(proposal: Proposal, write_identity: WriteIdentity | None) -> None:
    """Make later proposals with `write_identity` reuse the key of `proposal`."""
    if write_identity is not None:
        _unknown_outcome_keys[write_identity] = proposal.idempotency_key
