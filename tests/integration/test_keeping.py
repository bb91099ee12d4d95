"""What is kept, what is removed, and what must open in every later version."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from outerfold import InputError, Results
from outerfold.scheduler.database import Database
from outerfold.shared.errors import NotFoundError
from outerfold.shared.manifests import Manifests
from outerfold.shared.store import Store
from support.cluster import Cluster
from support.cohorts import spectra

STORED_HOMES = sorted((Path(__file__).parents[1] / "homes").glob("format-*"))


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path / "home") as made:
        yield made


def stored(cluster):
    return {path.name for path in cluster.store.root.glob("*/*/*")} | {
        p.name for p in cluster.store.root.glob("checkpoints/*")
    }


def test_delete_leaves_no_trace_and_spares_what_is_shared(cluster):
    worker = cluster.join()
    cluster.work(worker, first := cluster.submit(repeats=1, name="confidential"))
    shared = stored(cluster)
    second = cluster.submit(repeats=3, name="confidential")
    running = cluster.take(worker)
    cluster.leases.save_checkpoint(running.token, *running.tasks, b"half done")

    cluster.scheduler.delete(second)
    assert not cluster.leases.commit(running.token, *running.tasks, b"late", 1.0)
    assert stored(cluster) == shared
    assert Results.load(cluster.scheduler.output_folder(first)).complete

    cluster.scheduler.delete(first)
    with pytest.raises(NotFoundError):
        cluster.scheduler.progress(first)
    assert stored(cluster) == set()
    remains = b"".join(path.read_bytes() for path in cluster.folder.rglob("*") if path.is_file())
    assert not any(word in remains for word in (b"P00", b"confidential", b"cancer", b"pls_da"))


def test_deleting_one_experiment_does_not_disturb_another_that_is_running(cluster):
    doomed, other = cluster.submit(repeats=2), cluster.submit(repeats=3)
    running = cluster.take(worker := cluster.join())
    cluster.scheduler.delete(doomed)
    assert cluster.finish(running)
    assert cluster.work(worker, other).state == "done"


def test_clean_spares_kept_experiments_and_live_runs(tmp_path):
    store = Store(tmp_path)
    kept, live, ended, orphan = (store.add(bytes([size]) * size) for size in (1, 2, 4, 8))
    running, finished = Manifests(store), Manifests(store)
    running.write("live", [live], kept=False)
    finished.write("kept", [kept], kept=True)
    finished.write("ended", [ended, kept], kept=False)
    finished.close()
    assert Manifests(store).clean() == 12
    assert [key in store for key in (kept, live, ended, orphan)] == [True, True, False, False]
    running.close()
    assert Manifests(store).clean() == 2


@pytest.mark.parametrize("stored_home", STORED_HOMES, ids=lambda path: path.name)
def test_a_home_of_an_earlier_version_opens_whole(tmp_path, stored_home):
    with Cluster(shutil.copytree(stored_home, tmp_path / "old")) as cluster:
        found = {progress.name: progress for progress in cluster.scheduler.experiments(10)}
        assert {name: progress.state for name, progress in found.items()} == {
            s: s for s in ("done", "cancelled", "running")
        }
        folder = cluster.scheduler.output_folder(found["done"].id)
        results = Results.load(folder)
        assert results.files == {
            path.name: path.read_bytes() for path in (stored_home / folder.relative_to(cluster.folder)).iterdir()
        }
        assert (
            results.summary().loc["pls", "auc_patient"]
            == cluster.scheduler.summary(found["done"].id)["arms"]["pls"]["auc_patient"]["mean"]
        )
        assert set(results.predictions["patient"]) < set(spectra()["patient"])

        cluster.scheduler.retry(found["cancelled"].id)
        worker = cluster.join()
        assert [cluster.work(worker, found[name].id).state for name in ("running", "cancelled")] == ["done", "done"]
        for progress in found.values():
            cluster.scheduler.delete(progress.id)
        assert stored(cluster) == set()


def test_there_is_a_stored_home():
    assert STORED_HOMES


def test_a_newer_database_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "state.sqlite")) as newer:
        newer.execute("PRAGMA user_version = 999")
    with pytest.raises(InputError, match="newer Outerfold"):
        Database(path)
