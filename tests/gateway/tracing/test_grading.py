"""`record_outcome`, which grades a run after it has ended."""

import pytest

import toolgauge


def test_record_outcome_emits_a_root_span(spans):
    with toolgauge.run():
        toolgauge.record_outcome("earlier", "failure")
    assert spans[0].attributes == {"toolgauge.run.id": "earlier", "toolgauge.run.grade": "failure"}
    assert spans[0].parent_id is None
    with pytest.raises(ValueError, match="'success' or 'failure'"):
        toolgauge.record_outcome("earlier", "good")
