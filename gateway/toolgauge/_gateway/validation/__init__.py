"""Validating a call's arguments and result against the tool's schemas."""
