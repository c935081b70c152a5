"""Several machines, as two workers on loopback with a real Redis and a real Postgres."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from services import NEXTSTOP, ODD, free_port, redis_and_postgres, redis_server, running, wait_for
from town import Town

from nextstop.assets import Workspace
from nextstop.assets.stages.order import DATA_STAGES
from nextstop.models import NextstopError
from nextstop.pipelines.cluster.addresses import Cluster, queue_of
from nextstop.pipelines.history.instance import open_instance

LONG = "tiny@epochs=40@patience=0"
STUDY = f'reference = "a"\n[arms]\na = "popular"\nb = "{LONG}"'


def messages(instance):
    """(run, step, text, metadata) of all that has been logged."""
    for run in instance.get_runs():
        for entry in instance.all_logs(run.run_id):
            data = entry.dagster_event and entry.dagster_event.event_specific_data
            text = entry.user_message or entry.message
            yield run.run_id, entry.step_key, text, getattr(data, "metadata", None) or {}


@pytest.mark.slow
def test_a_study_outlives_a_worker_and_equals_one_process(nextstop, monkeypatch, tmp_path):
    """Redis speaks TLS, and the workspace has an odd path."""
    monkeypatch.setenv("NEXTSTOP_HOME", str(tmp_path / ODD))
    town = Town(Workspace.open(), tmp_path)
    (town.workspace.root / "studies/mine.toml").write_text(STUDY)
    for stage in DATA_STAGES[:-1]:  # the workers are left one step of the data
        stage.materialize(town.task())
    with ExitStack() as stack:
        for name, address in stack.enter_context(redis_and_postgres()).items():
            monkeypatch.setenv(name, address)
        assert "Start one with `nextstop worker`" in nextstop("run", "--study=mine").err
        logs = [tmp_path / f"worker-{number}.log" for number in range(2)]
        start = [*NEXTSTOP, "worker"]
        for log in logs:
            file = stack.enter_context(log.open("w"))
            stack.enter_context(running(start, stdout=file, stderr=file, cwd=tmp_path))
        wait_for(lambda: all("[queues]" in log.read_text() for log in logs))
        assert "`nextstop worker --gpu`" in nextstop("run", "--study=mine", "--device=cuda").err

        instance = stack.enter_context(open_instance(town.workspace))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        study = stack.enter_context(running([*NEXTSTOP, "run", "--study=mine"], **pipes))
        wait_for(lambda: study.poll() is not None or [*town.workspace.root.rglob("*checkpoint*")])
        assert study.poll() is None, study.stdout.read()
        trains = next(r.run_id for r in instance.get_runs() if LONG in r.tags["dagster/partition"])
        (victim,) = (
            metadata["Celery worker"].value
            for run, step, _, metadata in messages(instance)
            if (run, step) == (trains, "trained_model") and "Celery worker" in metadata
        )
        redis = pytest.importorskip("redis").Redis.from_url(os.environ["NEXTSTOP_REDIS"])
        assert {redis.ttl(key) for key in redis.keys("celery-task-meta-*")} - {-2} == {-1}  # never
        os.killpg(int(victim.partition("@")[0]), signal.SIGKILL)
        printed = study.communicate(timeout=400)[0]
        assert study.returncode == 0, printed

        told = [text for _, _, text, _ in messages(instance)]
        assert sum("The step is sent again" in text for text in told) == 1
        assert sum(bool(re.search(r"epoch 1,", text)) for text in told) <= 1
        assert {run.status.value for run in instance.get_runs()} == {"SUCCESS"}
        assert not redis.keys("celery-task-meta-*") and not instance.telemetry_enabled
    assert not list(town.workspace.root.rglob("*.db"))
    alone = Town(Workspace.open(tmp_path / "alone"), tmp_path)
    alone.build("popular", LONG)
    for view in ("metrics", "recommendations"):
        assert town.query(f"FROM {view}").equals(alone.query(f"FROM {view}"))


@pytest.mark.slow
def test_workers_share_the_trials_of_a_search(town, nextstop, monkeypatch, tmp_path):
    town.build()
    with ExitStack() as stack:
        for name, address in stack.enter_context(redis_and_postgres()).items():
            monkeypatch.setenv(name, address)
        logs = [tmp_path / f"worker-{number}.log" for number in range(2)]
        for log in logs:
            file = stack.enter_context(log.open("w"))
            stack.enter_context(
                running([*NEXTSTOP, "worker"], stdout=file, stderr=file, cwd=tmp_path)
            )
        wait_for(lambda: all("[queues]" in log.read_text() for log in logs))
        ran = nextstop("run", "-e", "tiny@epochs=20", "--trials=8")
        assert ran.code == 0, ran.err
        told = messages(stack.enter_context(open_instance(town.workspace)))
        begun = [
            (run, m[1])
            for run, _, text, _ in told
            if (m := re.search(r"trial (\d): epoch 1,", text))
        ]
    assert sorted(trial for _, trial in begun) == list("01234567")
    assert len({run for run, _ in begun}) > 1


@pytest.mark.slow
def test_refresh_hands_each_experiment_to_a_worker(town, monkeypatch, tmp_path):
    town.build()
    with ExitStack() as stack:
        for name, address in stack.enter_context(redis_and_postgres()).items():
            monkeypatch.setenv(name, address)
        instance = stack.enter_context(open_instance(town.workspace))
        monkeypatch.setenv("DAGSTER_HOME", instance.root_directory)
        stack.enter_context(running([*NEXTSTOP, "worker"], cwd=tmp_path))
        command = "-P -m dagster job execute -m nextstop.pipelines.definitions -j refresh"
        subprocess.run([sys.executable, *command.split()], cwd=tmp_path, check=True, timeout=400)
        sent = {step for _, step, _, metadata in messages(instance) if "Celery worker" in metadata}
        assert {"train_experiment[0_town_popular]", "train_experiment[1_town_tiny]"} < sent
        assert instance.get_runs_count() == 1
    assert town.stale("tiny") == [] and town.workspace.report_path("town").exists()


@pytest.fixture
def redis_address(monkeypatch):
    monkeypatch.setenv("NEXTSTOP_POSTGRES", "postgresql://unused")
    with redis_server() as address:
        monkeypatch.setenv("NEXTSTOP_REDIS", address)
        yield address


def test_every_client_of_redis_verifies_its_certificate(redis_address, monkeypatch):
    from celery import Celery
    from redis import Redis, RedisError

    def refusals(address):
        monkeypatch.setenv("NEXTSTOP_REDIS", address)
        app, found = Celery(**(cluster := Cluster.required()).celery(), set_as_current=False), []
        for connect in (
            Redis.from_url(cluster.redis).ping,
            app.backend.client.ping,
            app.connection().transport.establish_connection,
        ):
            try:
                connect()
            except RedisError as error:
                found.append("CERTIFICATE_VERIFY_FAILED" in str(error))
        return found

    untrusted = redis_address.partition("?")[0]
    assert refusals(redis_address) == []
    assert refusals(untrusted) == [True] * 3
    assert refusals(redis_address.replace("127.0.0.1", "localhost")) == [True] * 3
    assert refusals(f"{untrusted}?ssl_cert_reqs=CERT_NONE") == []
    with pytest.raises(NextstopError, match="required, optional or none"):
        refusals(f"{untrusted}?ssl_cert_reqs=yes")


def test_a_death_is_noticed_after_redis_has_dropped_the_steps_state(redis_address):
    from celery import Celery
    from redis import Redis

    from nextstop.pipelines.orchestration.workers import _Step

    app = Celery(**Cluster.required().celery(), set_as_current=False)
    redis, warnings = Redis.from_url(redis_address), []
    step = _Step(lambda: app.send_task("step"), redis, warnings.append)
    with redis.pubsub() as worker:
        worker.subscribe(step.task.id)
        worker.get_message(timeout=60)
        app.backend.mark_as_started(step.task.id)
        assert not step.ready()
        assert redis.delete(f"celery-task-meta-{step.task.id}")
        assert not step.ready() and not warnings
    wait_for(lambda: not step.ready() and warnings, 10)
    assert (step.tries, len(warnings)) == (2, 1)
    step.revoke()  # Ctrl-C does not wait for a worker that may never come
    assert step.ready()


def test_only_an_experiments_steps_on_cuda_wait_for_a_gpu():
    assert queue_of("cuda:1", per_experiment=True) == "gpu"
    assert queue_of("cuda", per_experiment=False) == queue_of("auto", per_experiment=True) != "gpu"


def test_a_cluster_that_is_half_named_or_silent_is_refused(town, nextstop, monkeypatch):
    pytest.importorskip("dagster_celery", reason="needs the extra `cluster`")
    assert "needs NEXTSTOP_REDIS" in nextstop("worker").err
    monkeypatch.setenv("NEXTSTOP_REDIS", f"redis://127.0.0.1:{free_port()}")
    assert "needs NEXTSTOP_POSTGRES" in nextstop("run").err
    monkeypatch.setenv("NEXTSTOP_POSTGRES", f"postgresql://u:secret@127.0.0.1:{free_port()}/db")
    ran = nextstop("run")
    assert ran.code == 1 and "does not answer" in ran.err and "secret" not in ran.err
