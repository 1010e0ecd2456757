"""Counts with their nouns. Commands that don't load the analytics package use this too."""


def format_count(count: float, noun: str) -> str:
    """Return `count` and the singular or plural of `noun`, such as "1,200 runs"."""
    return f"{count:,.1f}".removesuffix(".0") + f" {noun}{'' if count == 1 else 's'}"
