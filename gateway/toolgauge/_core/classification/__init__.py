"""Mapping an exception or a returned value to a status and an error code."""
