"""Executing an admitted call: timeouts, retries and fallbacks, and classifying how each attempt ended."""
