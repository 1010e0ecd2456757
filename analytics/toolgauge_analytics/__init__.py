"""Metrics, failure attribution and release verdicts, computed with polars. Start with `connect`."""

from toolgauge_analytics.api import Data, connect
from toolgauge_analytics.engine.scope import POOLED, Filters
from toolgauge_analytics.results.attribution import Attribution
from toolgauge_analytics.results.comparison import Comparison, Requirement
from toolgauge_analytics.results.findings import Finding
from toolgauge_collector import ToolgaugeError

__all__ = [
    "POOLED",
    "Attribution",
    "Comparison",
    "Data",
    "Filters",
    "Finding",
    "Requirement",
    "ToolgaugeError",
    "connect",
]
