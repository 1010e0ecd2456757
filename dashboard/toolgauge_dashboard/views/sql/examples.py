"""The example queries of the SQL page, by title. The first is the default."""

from toolgauge_collector.schema.predicates import FAILED_SQL, RAN_SQL

# Users read and edit these queries, so the outer parentheses are removed. Neither condition contains OR.
_FAILED, _RAN = FAILED_SQL[1:-1], RAN_SQL[1:-1]

EXAMPLE_QUERIES = {
    "The most frequent errors": f"""\
SELECT tool_name, error_code, count(*) AS calls, any_value(error_message) AS example
FROM tool_calls
WHERE {_FAILED}
GROUP BY ALL ORDER BY calls DESC LIMIT 20""",
    "Success rate and p95 by tool and release": f"""\
SELECT tool_name, release,
       round(100 * avg((result_status = 'success')::INT), 1) AS success_percent,
       quantile_disc(latency_ms, 0.95) FILTER (
           {_RAN}
       ) AS p95_ms,
       count(*) AS calls
FROM tool_calls
GROUP BY ALL ORDER BY tool_name, release""",
    "Failed calls by hour": f"""\
SELECT date_trunc('hour', started_at) AS hour, count(*) AS failed_calls
FROM tool_calls
WHERE {_FAILED} AND started_at IS NOT NULL
GROUP BY ALL ORDER BY hour""",
    "Task failures by release": """\
SELECT release, round(100 * avg((outcome = 'failure')::INT), 1) AS failed_percent,
       count(outcome) AS runs_with_outcome
FROM runs
GROUP BY ALL ORDER BY min(started_at), release""",
    "The slowest calls": """\
SELECT run_id, latency_ms, tool_name, release, result_status
FROM tool_calls
ORDER BY latency_ms DESC NULLS LAST LIMIT 20""",
    "Runs that may be looping": """\
SELECT run_id, count(*) AS same_calls, tool_name, release
FROM tool_calls
WHERE run_id IS NOT NULL AND input_digest IS NOT NULL
GROUP BY service, release, run_id, tool_name, input_digest
HAVING same_calls > 1 ORDER BY same_calls DESC LIMIT 20""",
    "Failed calls by tenant": f"""\
SELECT labels['tenant'] AS tenant,
       round(100 * avg(({_FAILED})::INT), 1) AS failed_percent
FROM tool_calls
GROUP BY ALL ORDER BY failed_percent DESC LIMIT 20""",
}
