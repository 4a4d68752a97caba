"""Work in several processes, which a GPU's batches and a large machine's datasets get."""

import itertools
import os

import pytest

from amyfp.core.errors import ScanError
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
