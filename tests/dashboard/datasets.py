"""Datasets for the page tests. `build_NAME(directory)` creates `directory/toolgauge.duckdb`."""

from tests.analytics.stores import import_runs, make_call, make_run, make_timestamp
from tests.support.commands import require_external_data
from toolgauge_analytics.sample import write_sample
from toolgauge_collector import Connection, import_files

MARKUP_NAME = '<img src="http://127.0.0.1:9/x"> **bold** [link](http://127.0.0.1:9) :red[x] $a$ `b` &amp;'
CHINESE_NAME = "查询订单状态"
LONG_NAME = "mcp__" + "very_long_tool_name_" * 20 + "end"
SPECIAL_CHARACTER_RELEASES = ("旧版 v1 & co/#?", "<b>新版</b>+" + "9" * 120)


def build_empty(directory):
    Connection(directory / "toolgauge.duckdb").declare_side_effects({})


def build_sample(directory):
    import_files(Connection(directory / "toolgauge.duckdb"), write_sample(directory))


def build_agentdojo(directory):
    import_files(
        Connection(directory / "toolgauge.duckdb"), require_external_data("agentdojo").glob("*.jsonl.gz")
    )


def build_one_release(directory):
    runs = [
        make_run(make_call(latency_ms=5), outcome="success", started_at=make_timestamp(minutes=index))
        for index in range(3)
    ]
    import_runs(directory, [*runs, make_run(make_call("fetch", "error"), outcome="failure"), make_run()])


def build_minimal_calls(directory):
    """Calls with only the required fields: a tool name and a status."""
    import_runs(
        directory,
        [
            make_run(make_call(), make_call("fetch", "error"), release=release, is_outside_run=True)
            for release in "12"
        ],
    )


def build_runs_only(directory):
    import_runs(
        directory,
        [make_run(release=release, outcome=outcome) for release in "12" for outcome in ("failure", None)],
    )


def build_many_tools(directory):
    """300 tools in each release. `tool_000` is removed, `tool_300` is new, and `tool_150` regresses."""

    def make_calls(release):
        first_tool_number = int(release == "2")
        for number in range(first_tool_number, first_tool_number + 300):
            status = "error" if (release, number) == ("2", 150) else "success"
            yield make_call(f"tool_{number:03}", status, latency_ms=10)

    runs = [
        make_run(
            *make_calls(release),
            release=release,
            outcome="success",
            started_at=make_timestamp(days=int(release), minutes=index),
        )
        for release in "12"
        for index in range(40)
    ]
    import_runs(directory, runs)


def build_special_names(directory):
    def make_special_run(day, number):
        is_failure = day == 1 and number % 2 == 0
        failure_fields = {
            "result_status": "error",
            "error_code": MARKUP_NAME,
            "error_message": f"{MARKUP_NAME}\n\0\u202e 失败",
        }
        write_fields = {
            "side_effect": "write_high",
            "business_key": f"{MARKUP_NAME}{day}{number}",
            "latency_ms": 3,
        }
        return make_run(
            make_call(CHINESE_NAME, latency_ms=20 + number, tool_version=f"版本{day}"),
            make_call(LONG_NAME, latency_ms=(5, 900)[day]),
            make_call(MARKUP_NAME, **(failure_fields if is_failure else {})),
            *[make_call("退款", **write_fields)] * (1 + is_failure),
            release=SPECIAL_CHARACTER_RELEASES[day],
            run_id=f"{MARKUP_NAME} 运行 {day}-{number}",
            service="客服 <i>",
            labels={"地区": "华东=1", MARKUP_NAME.replace("=", ""): MARKUP_NAME},
            outcome="failure" if is_failure else "success",
            started_at=make_timestamp(days=day, minutes=number),
        )

    import_runs(directory, [make_special_run(day, number) for day in (0, 1) for number in range(120)])


def build_two_services(directory):
    def make_runs(run_count, tool, releases, **origin):
        return [
            make_run(make_call(tool), release=release, **origin)
            for release in releases
            for _ in range(run_count)
        ]

    import_runs(
        directory,
        [
            *make_runs(9, "search", "12", service="shop", environment="production"),
            *make_runs(2, "draft", "23", service="shop", environment="staging"),
            *make_runs(3, "invoice", "ab", service="billing"),
        ],
    )
