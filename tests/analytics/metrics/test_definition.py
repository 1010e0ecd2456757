"""Validation of a registry entry."""

from dataclasses import replace

import pytest

from toolgauge_analytics.metrics.registry import METRICS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"level": "run"}, "level='run' does not apply to a CallRatio"),
        ({"test": "quantile"}, "test='quantile' does not apply to a CallRatio"),
        ({"direction": None}, "requires a direction"),
        ({"margin": None}, "margin=None does not apply to test='poisson_mean'"),
        ({"test": None}, "does not apply to test=None"),
        ({"direction": "higher_is_better"}, "'higher_is_better' does not apply to test='poisson_mean'"),
    ],
)
def test_definition_rejects_inconsistent_fields(changes, message):
    with pytest.raises(ValueError, match=message):
        replace(METRICS["avg_retry_per_call"], **changes)
