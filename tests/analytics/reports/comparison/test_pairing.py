"""Task failures that are paired by task id."""

from tests.analytics.comparisons import compare_runs, get_detail_texts, make_graded_runs


def assign_task_ids(runs, prefix):
    return [run | {"task_id": f"{prefix}{index:03}"} for index, run in enumerate(runs)]


def test_paired_test_detects_a_regression_that_the_unpaired_test_does_not():
    baseline, candidate = make_graded_runs("1", 200, 90), make_graded_runs("2", 200, 112)
    assert compare_runs(baseline, candidate).verdict == "inconclusive"
    report = compare_runs(assign_task_ids(baseline, "t"), assign_task_ids(candidate, "t"))
    assert (report.verdict, report.paired_tasks) == ("regressed", 200)
    assert get_detail_texts(report, "tasks") == [
        "Tasks that passed before and fail now: t090, t091, t092 and 19 more."
    ]
    assert report.findings[0].example_runs == ("run-00290", "run-00291", "run-00292")


def test_candidate_that_ran_only_the_hard_tasks_is_unchanged():
    report = compare_runs(
        assign_task_ids(make_graded_runs("1", 300, 300), "hard"),
        assign_task_ids(make_graded_runs("2", 300, 300), "hard"),
        assign_task_ids(make_graded_runs("1", 300, 0), "easy"),
    )
    assert report.verdict == "unchanged"


def test_pairing_uses_every_repetition_of_a_task():
    def make_suite(release, failure_count):
        return [
            run for task_id in "abc" for run in make_graded_runs(release, 200, failure_count, task_id=task_id)
        ]

    assert compare_runs(make_suite("1", 20), make_suite("2", 60)).verdict == "regressed"
