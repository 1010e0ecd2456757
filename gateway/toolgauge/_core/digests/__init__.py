"""Digests, which are stored instead of a call's arguments and result."""
