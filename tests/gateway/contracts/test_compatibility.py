"""Compare `contracts.diff` with a real validator, on random mutations of random schemas."""

import random

import pytest
from jsonschema import Draft202012Validator

from tests.gateway.contracts.random_schemas import generate_document, generate_value, mutate_document
from toolgauge import contracts


def find_breaking_changes(old, new):
    tool_lists = ({"tools": [{"name": "tool", "inputSchema": schema}]} for schema in (old, new))
    return [change for change in contracts.diff(*tool_lists) if change.breaking]


def find_counterexample(rng, old, new, attempt_count):
    old_validator, new_validator = Draft202012Validator(old), Draft202012Validator(new)
    for _ in range(attempt_count):
        name = rng.choice(["a", "b"])
        arguments = {name: generate_value(rng, old["properties"][name], old)}
        if not new_validator.is_valid(arguments) and old_validator.is_valid(arguments):
            return arguments
    return None


def generate_schema_pairs(seed, pair_count, use_all_keywords):
    for index in range(pair_count):
        rng = random.Random(f"{seed} {index}")
        original = mutated = generate_document(rng, use_all_keywords)
        for _ in range(rng.choice([1, 1, 2])):
            mutated = mutate_document(rng, mutated, use_all_keywords)
        yield (rng, original, mutated) if index % 2 else (rng, mutated, original)


@pytest.mark.parametrize("seed", range(4))
def test_diff_misses_no_breaking_change(seed):
    compatible_count = 0
    for rng, old, new in generate_schema_pairs(seed, 100, use_all_keywords=seed > 0):
        if old != new and not find_breaking_changes(old, new):
            compatible_count += 1
            assert find_counterexample(rng, old, new, 150) is None, (old, new)
    assert compatible_count > 25


@pytest.mark.parametrize("seed", range(2))
def test_diff_reports_no_false_break_for_common_keywords(seed):
    breaking_count = 0
    for rng, old, new in generate_schema_pairs(seed, 100, use_all_keywords=False):
        if changes := find_breaking_changes(old, new):
            breaking_count += 1
            assert find_counterexample(rng, old, new, 50_000) is not None, (old, new, changes)
    assert breaking_count > 15
