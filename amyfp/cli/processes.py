"""Running a command as several processes on this machine, with the variables that `torchrun` would set."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from amyfp.cli.command import WRONG_CALL
from amyfp.core.parallel import usable_cores


@contextmanager
def as_leader_of(count: int, module: str, argv: Sequence[str]) -> Iterator[None]:
    """Make this process the first of `count`. The others end with the block, and all end if one fails."""
    if count == 1 or "WORLD_SIZE" in os.environ:
        yield
        return
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    before = os.environ.copy()
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), RANK="0", LOCAL_RANK="0")
    os.environ.update(WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count))
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // count)))
    others = [
        subprocess.Popen([sys.executable, "-m", module, *argv], env=os.environ | {"RANK": rank, "LOCAL_RANK": rank})
        for rank in map(str, range(1, count))
    ]
    over = threading.Event()
    for process in others:
        threading.Thread(target=_end_all_if_failed, args=(process, others, over), daemon=True).start()
    try:
        yield
    finally:
        over.set()
        for process in others:
            process.kill()
            process.wait()
        os.environ.clear()
        os.environ.update(before)


def _end_all_if_failed(
    process: subprocess.Popen[bytes], others: Sequence[subprocess.Popen[bytes]], over: threading.Event
) -> None:
    """The leader may be waiting for it inside a GPU's driver, where no exception can reach. Checkpoints stay whole."""
    if (code := process.wait()) and not over.is_set():
        print(f"Another of the run's processes ended with code {code}. Add --c to go on.", file=sys.stderr, flush=True)
        for other in others:
            other.kill()
        os._exit(WRONG_CALL)
