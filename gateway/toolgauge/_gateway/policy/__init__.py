"""Deciding whether a valid call may run."""
