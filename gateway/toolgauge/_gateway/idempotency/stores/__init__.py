"""Key-value stores with an atomic compare-and-swap, for idempotency records and approvals."""
