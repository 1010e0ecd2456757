"""The steps of one call, from its proposal to its result and its event.

The order is fixed: step limit, schema, authorization, business rules, approval, idempotency, loop
detection, execution. `runner` has the entry points.
"""
