"""The gateway, which validates, authorizes, deduplicates and executes tool calls.

`gateway.Gateway` is the entry point, and `pipeline` defines the order of a call's steps. Each module or
sub-package imports only those after it:

    external | batch > gateway > pipeline > context > approvals > idempotency > execution > policy
    > request > tools > resilience | validation > concurrency > result > serialization
"""
