import os
import re
import signal
import subprocess

import pytest

import outerfold
from support import plugin
from support.cohorts import spec_for, spectra, write_study
from support.faults import KINDS, SETTINGS, run_with_faults
from support.processes import OUTERFOLD, TOKENS, command, eventually, program


def test_random_faults_change_no_score_and_commit_no_task_twice(processes, redis):
    assert run_with_faults(processes, redis, count=5, seed=0, repeats=6)["faults"] == dict.fromkeys(KINDS, 1)


def test_a_long_gan_resumes_on_another_worker_with_the_same_result(home, processes, redis):
    arms = {"a": {"augment": {"wgan": {"steps": 4000, "hidden": [8], "batch_size": 8}}, "model": "pls_da"}}
    server = processes.server("--broker", redis.url, **SETTINGS)
    first = processes.worker(server, redis, **SETTINGS)
    with outerfold.Client(server.url, TOKENS["OUTERFOLD_TOKEN"]) as client:
        experiment = client.submit(spec := spec_for(spectra(), arms, repeats=1))
        eventually(lambda: list(home.glob("store/checkpoints/[!.]*")))
        first.kill()
        second = processes.worker(server, redis, **SETTINGS)
        results = experiment.wait(progress=False)
    assert "resumes from a checkpoint" in second.output()
    assert not list(home.glob("store/checkpoints/[!.]*"))
    assert results.files["predictions.csv"] == outerfold.run(spec, fresh=True, progress=False).files["predictions.csv"]


def test_a_hung_task_costs_its_attempts_and_not_the_slot(tmp_path):
    arms = {"hung": {"model": {"centroid": {"trouble": str(tmp_path / "never")}}}, "fine": {"model": "centroid"}}
    env = plugin.install(tmp_path / "lab") | {"OUTERFOLD_TIME_LIMIT": "2"}
    done = command("run", write_study(tmp_path, arms=arms, repeats=1), "--slots", 1, "--out", tmp_path / "out", **env)
    hung, fine = outerfold.Results.load(tmp_path / "out").arms.values()
    assert (done.returncode, fine["complete"]) == (1, True)
    assert re.fullmatch(r".*time limit of 2 s.* \(3 attempts\)", hung["failures"][0]["reason"])


def test_sigterm_lets_the_running_task_finish_and_takes_no_other(tmp_path, processes, redis):
    env, gate = plugin.install(tmp_path / "lab"), tmp_path / "gate"
    server = processes.server("--broker", redis.url, **env)
    worker = processes.worker(server, redis, **env)
    spec = write_study(tmp_path, arms={"a": {"model": {"centroid": {"trouble": str(gate)}}}}, repeats=3)
    command("submit", spec, "--server", server.url, **TOKENS | env)
    eventually(gate.with_suffix(".started").exists)
    worker.signal_group(signal.SIGTERM)
    with outerfold.Client(server.url, TOKENS["OUTERFOLD_TOKEN"]) as client:
        eventually(lambda: client.experiments()[0].waiting == ["No worker is connected."])
        gate.touch()
        assert worker.wait(30) == 0
        assert client.experiments()[0].done == 1
    assert not list(tmp_path.glob("worker-*/scratch/*"))


@pytest.fixture
def two_hosts():
    """Two network namespaces of the test's own, joined by one cable. Gives their command prefixes."""
    ip, names = program("ip"), [f"outerfold-{os.getpid()}-{side}" for side in ("server", "node")]
    if subprocess.run([ip, "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("this user may not create network namespaces")
    try:
        subprocess.check_call([ip, "netns", "add", names[1]])
        subprocess.check_call(
            [ip, "-n", names[0], *["link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns"], names[1]]
        )
        for number, name in enumerate(names, 1):
            for setting in (f"addr add 192.0.2.{number}/24 dev cable", "link set cable up", "link set lo up"):
                subprocess.check_call([ip, "-n", name, *setting.split()])
        yield [[ip, "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.run([ip, "netns", "delete", name], capture_output=True)


def test_a_worker_on_another_host_works_through_a_partition(tmp_path, two_hosts, processes):
    (here, there), gate = two_hosts, tmp_path / "gate"
    cluster = {"OUTERFOLD_BROKER": "redis://:pass@192.0.2.1/0", "OUTERFOLD_SERVER": "http://192.0.2.1:8350"}
    env = plugin.install(tmp_path / "lab") | TOKENS | SETTINGS | cluster | {"no_proxy": "192.0.2.1"}
    redis = [program("redis-server"), "--bind", "192.0.2.1", "--requirepass", "pass", "--save", "", "--dir", tmp_path]
    processes.start([*here, *redis]).expect("Ready to accept")
    server = processes.start([*here, *OUTERFOLD, "serve", "--host", "192.0.2.1"], **env)
    server.expect("Dashboard")
    worker = processes.start(
        [*there, *OUTERFOLD, "worker", "--slots", 1], **env | {"OUTERFOLD_HOME": str(tmp_path / "node")}
    )
    spec = write_study(tmp_path, arms={"a": {"model": {"centroid": {"trouble": str(gate)}}}}, repeats=3)
    waiting = processes.start([*here, *OUTERFOLD, "submit", spec, "--out", tmp_path / "out"], **env)

    eventually(gate.with_suffix(".started").exists)
    subprocess.check_call([*there, "ip", "link", "set", "cable", "down"])
    gate.touch()
    server.expect("taken back")
    subprocess.check_call([*there, "ip", "link", "set", "cable", "up"])
    assert waiting.wait(120) == 0
    assert "its result was dropped" in worker.output()
    assert server.output().count("committed") == 3
    assert outerfold.Results.load(tmp_path / "out").complete
