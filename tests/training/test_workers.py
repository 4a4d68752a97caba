"""Work in several processes, which a GPU's batches and a large machine's datasets get."""

import itertools
import os
import signal
import sys
import time

import psutil
import pytest

from amyfp.core.errors import AmyfpError, ScanError
from amyfp.core.parallel import map_in_processes
from amyfp.datasets.raw import DatasetError, Problem
from amyfp.networks import workers

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 16)


@pytest.mark.parametrize(("count", "forks"), [(2, False), (4, True)])
def test_results_come_in_order_from_items_without_end(count, forks):
    offset = 10
    coming = workers.map_on_many_cores(lambda item: (item + offset, os.getpid()), itertools.count(), count)
    results, processes = zip(*itertools.islice(coming, 12), strict=True)
    coming.close()
    assert results == tuple(range(10, 22))
    assert (os.getpid() not in processes, len(set(processes))) == (forks, count if forks else 1)


def test_a_users_mistake_keeps_its_message(tmp_path):
    errors = ScanError("image_empty", "It is empty.", "Export it."), DatasetError(tmp_path, [Problem("a", "No.")])
    for error in (*errors, OSError(28, "No space left on device")):

        def fail(_, error=error):
            raise error

        with pytest.raises(type(error)) as raised:
            list(workers.map_on_many_cores(fail, range(3), 4))
        assert str(raised.value) == str(error)


def test_a_killed_worker_is_named_and_the_others_end_with_it():
    def work(item):
        time.sleep(0.05)
        return os.kill(os.getpid(), signal.SIGKILL) if item == 5 else item

    before = set(psutil.Process().children())
    with pytest.raises(AmyfpError, match="lack of memory"):
        list(workers.map_on_many_cores(work, range(100), 4))
    assert not [child for child in set(psutil.Process().children()) - before if child.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_pure_python_is_mapped_in_order_by_other_processes_and_a_killed_one_is_named():
    assert list(map_in_processes(abs, range(-5, 0), 2)) == [5, 4, 3, 2, 1]
    with pytest.raises(AmyfpError, match="was killed"):
        list(map_in_processes(os._exit, [1, 1], 2))
