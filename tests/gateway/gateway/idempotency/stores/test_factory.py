"""Parsing of a gateway's `store` argument."""

import pytest

import toolgauge


@pytest.mark.parametrize("location", ["", "postgres://127.0.0.1/keys"])
def test_unsupported_store_raises_at_construction(location):
    with pytest.raises(ValueError, match="SQLite file, or a redis"):
        toolgauge.Gateway(location)
