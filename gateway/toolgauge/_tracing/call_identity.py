"""A call's input digest and business key, computed identically for `observe`, the gateway and adapters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from toolgauge._core.digests.call_digests import compute_content_digest
from toolgauge._core.digests.secret_values import compute_keyed_digest
from toolgauge._introspection.business_keys import BusinessKey, compute_business_key
from toolgauge._tracing.run import current_run


class CallIdentity(NamedTuple):
    """The values by which two calls of a tool are compared."""

    input_digest: str | None = None  # Safe to emit.
    business_key: str | None = None
    has_secret: bool = False  # An argument looks like a secret, which the result may repeat.
    content_digest: str | None = None  # Only for comparisons in memory: it confirms a guess of a secret.


def compute_call_identity(
    arguments: Any, key_rule: BusinessKey | None = None, injected: Mapping[str, Any] | None = None
) -> CallIdentity:
    """Return the identity of a call with `arguments` by name. Raises only what `key_rule` raises.

    `key_rule` also receives the `injected` values, which the digest excludes.
    """
    content_digest, has_secret, arguments = compute_content_digest(arguments)
    business_key = None
    if key_rule is not None and isinstance(arguments, Mapping):
        business_key = compute_business_key(key_rule, {**arguments, **injected} if injected else arguments)
    input_digest = scope_digest_to_run(content_digest) if has_secret and content_digest else content_digest
    return CallIdentity(input_digest, business_key, has_secret, content_digest)


def scope_digest_to_run(content_digest: str) -> str | None:
    """Return the keyed digest of `content_digest` for the current run, or None outside a run."""
    run = current_run()
    return compute_keyed_digest(content_digest, run.id if run else None)
