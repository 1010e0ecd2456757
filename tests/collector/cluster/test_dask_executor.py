"""Reports on a real Dask cluster, on loopback."""

import os
import signal
from pathlib import Path

import pytest

from tests.collector.helpers import distribute_spans
from tests.support.commands import REPOSITORY_ROOT, run_toolgauge_json
from tests.support.docs import read_code_blocks, run_shell_examples
from tests.support.ports import reserve_closed_port
from tests.support.random_spans import assert_reports_equal, compute_reports, generate_spans, store_spans
from toolgauge_analytics import connect
from toolgauge_analytics.metrics.aggregation import AggregationJob
from toolgauge_collector import Connection, ToolgaugeError, import_files
from toolgauge_collector.cluster import dask_executor, manifest, part_resolver

distributed = pytest.importorskip("distributed", reason="needs the cluster extra")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def expected_reports(tmp_path, shared_directory, monkeypatch):
    """Fill `shared_directory`, and return the reports of one database with the same spans."""
    monkeypatch.setattr(manifest, "PART_ROWS", 60)
    spans = generate_spans(4)
    distribute_spans(spans, 4, tmp_path, shared_directory)
    return compute_reports(connect(store_spans(tmp_path / "reference.duckdb", spans).target))


def test_reports_run_on_the_workers_and_match_one_database(
    client, expected_reports, shared_directory, monkeypatch
):
    monkeypatch.setattr(AggregationJob, "_aggregate_runs", lambda *_: pytest.fail("a job ran in the caller"))
    monkeypatch.setattr(
        part_resolver, "resolve_observations", lambda *_: pytest.fail("the caller resolved a part")
    )
    reports = compute_reports(connect(shared_directory, scheduler=client.scheduler.address))
    assert_reports_equal(reports, expected_reports)


def test_command_accepts_the_scheduler_option(client, tmp_path, shared_directory):
    spans = generate_spans(5, 20)
    distribute_spans(spans, 5, tmp_path, shared_directory)
    reference = store_spans(tmp_path / "reference.duckdb", spans)
    duplicates = run_toolgauge_json(
        "duplicates", "--db", shared_directory, "--scheduler", client.scheduler.address
    )
    assert duplicates == run_toolgauge_json("duplicates", "--db", reference.path)


def test_examples_in_the_cluster_docs_run(client, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, kind in (("eu-1", "calls"), ("us-1", "runs")):
        import_files(
            Connection(f"{name}.duckdb"), REPOSITORY_ROOT.glob(f"sample-data/1.[34].0-{kind}.jsonl.gz")
        )
    run_shell_examples("docs/cluster.md", tmp_path)
    (example,) = read_code_blocks("docs/cluster.md", "python")
    assert "tcp://10.0.0.5:8786" in example
    exec(example.replace("tcp://10.0.0.5:8786", client.scheduler.address), {})
    assert "shipping.track" in capsys.readouterr().out


def test_reports_survive_a_worker_killed_in_each_kind_of_task(
    client, expected_reports, tmp_path, shared_directory
):
    marker_directory = str(tmp_path)

    class KillOncePerTaskKind(distributed.WorkerPlugin):
        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **_):
            for task_kind in ("resolve_part", "_run_on_worker"):
                # The task has finished, but the scheduler has not been notified, so it runs the task again.
                if finish == "memory" and str(key).startswith(task_kind):
                    try:
                        Path(marker_directory, f"killed-in-{task_kind}").touch(exist_ok=False)
                    except FileExistsError:
                        return
                    os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(KillOncePerTaskKind(), name="kill")
    try:
        reports = compute_reports(connect(shared_directory, scheduler=client.scheduler.address))
        assert_reports_equal(reports, expected_reports)
    finally:
        client.wait_for_workers(2)
        client.unregister_worker_plugin("kill")
    assert len(list(tmp_path.glob("killed-in-*"))) == 2


@pytest.mark.parametrize("scheme", ["tcp", "tls", "http"])
def test_unusable_scheduler_leaves_no_client_open(tmp_path, shared_directory, monkeypatch, scheme):
    started_clients, original_start = [], distributed.Client.start

    def record_start(client, **options):
        started_clients.append(client)
        return original_start(client, **options)

    monkeypatch.setattr(distributed.Client, "start", record_start)
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 0.2)
    distribute_spans(generate_spans(0, 5), 0, tmp_path, shared_directory)
    with reserve_closed_port() as port, pytest.raises(ToolgaugeError, match="Can't use the Dask scheduler"):
        connect(shared_directory, scheduler=f"{scheme}://127.0.0.1:{port}").metrics()
    assert [client.status for client in started_clients] == ["closed"]
