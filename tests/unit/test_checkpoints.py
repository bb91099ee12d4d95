import numpy as np
import pytest

from outerfold.shared.store import Store
from outerfold.workers.checkpoint import FileCheckpoint
from outerfold.workers.node import InputCache
from support.cohorts import AXIS, arrays
from support.steps import make


class StoppedError(Exception):
    pass


class Interrupted(FileCheckpoint):
    """Counts the steps, and saves and stops before the given one."""

    def __init__(self, path, device, stop_at):
        self.steps, self.stop_at, self.earlier = 0, stop_at, []
        super().__init__(path, {"device": device}, self.earlier)

    def is_due(self):
        self.steps += 1
        return self.steps == self.stop_at

    def save(self, state):
        super().save(state)
        raise StoppedError


@pytest.mark.parametrize("name", ["wgan", "cwgan_gp", "wt_gan", "t_gan"])
def test_a_resumed_training_takes_the_remaining_steps_and_ends_on_the_same_weights(tmp_path, name):
    X, y, _ = arrays()
    whole, resumed = Interrupted(tmp_path / "none", "a", None), Interrupted(tmp_path / "saved", "b", None)
    expected = make(name, axis=AXIS, random_state=0, checkpoint=whole).fit(X, y)
    with pytest.raises(StoppedError):
        make(name, axis=AXIS, random_state=0, checkpoint=Interrupted(tmp_path / "saved", "a", 3)).fit(X, y)
    found = make(name, axis=AXIS, random_state=0, checkpoint=resumed).fit(X, y)
    assert (resumed.steps, resumed.earlier) == (whole.steps - 2, [{"device": "a"}])
    np.testing.assert_equal(found.state() | found.losses_, expected.state() | expected.losses_)


def test_a_damaged_checkpoint_is_done_without(tmp_path):
    (tmp_path / "saved").write_bytes(b"cut short")
    assert FileCheckpoint(tmp_path / "saved", {}, []).load() is None


def test_a_nodes_cache_drops_the_oldest_and_the_idle_but_nothing_in_use(tmp_path):
    store, keys, fetched = Store(tmp_path), [digit * 64 for digit in "123"], []
    cache = InputCache(store, lambda key: fetched.append(key) or bytes(100))
    for key in (*keys, keys[0]):
        with cache.holding([key]):
            pass
    cache.trim(most_bytes=250)
    assert (fetched, [key in store for key in keys]) == (keys, [True, False, True])
    with cache.holding([keys[2]]):
        cache.trim(most_idle=0)
        assert [key in store for key in keys] == [False, False, True]
