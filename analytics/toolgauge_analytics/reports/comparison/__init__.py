"""Compares a candidate with a baseline. `compare.compute_comparison` is the entry point.

A side is the baseline or the candidate. Throughout, a `tool_name` of None means all tools together.
"""
