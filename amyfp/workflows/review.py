"""`amyfp_review` as a function."""

import getpass
import logging
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from amyfp.core.counting import counted
from amyfp.core.errors import AmyfpError
from amyfp.inference.locks import gate
from amyfp.inference.released_tables import enter_released_tables
from amyfp.io.json_files import read_json, write_json
from amyfp.io.results import OutputFolder
from amyfp.io.reviews import current_decisions, rejected_cases
from amyfp.reporting.report import Report
from amyfp.reviewing.desk import Desk, Standing
from amyfp.scans.not_scans import check_holds_results
from amyfp.schemas.results import Decision, Listed, Run

_PAUSE_S = 1.0
"""After the last decision, before the summaries are written again."""

logger = logging.getLogger(__name__)


def review(
    output: Path | str, *, reviewer: str | None = None, port: int = 0, browser: bool = True
) -> dict[str, Decision]:
    """Serve the run in `output` until Ctrl-C, and return each case's decision. Its address is printed.

    >>> review("results", reviewer="Ana")["first"].decision  # doctest: +SKIP
    """
    from amyfp.reviewing.app import make_app
    from amyfp.reviewing.server import serve

    folder = OutputFolder(Path(output).expanduser())
    check_holds_results(folder.path)
    summaries = _Summaries(desk := Desk(folder, _login_name() if reviewer is None else reviewer))
    scans = counted(len(summaries.refresh().results), "scan")

    def announce(address: str) -> None:
        # It is not logged: a log may be kept where others can read it.
        print(f"Reviewing {scans} as {desk.reviewer!r}. Ctrl-C stops.")
        print(f"Open this address if no browser does, and keep it to yourself:\n{address}", flush=True)

    try:
        serve(partial(make_app, desk, summaries.try_now, summaries.soon), announce, port=port, browser=browser)
    finally:
        summaries.cancel()
    return summaries.refresh().decisions


def apply_decisions(folder: OutputFolder) -> dict[str, Decision]:
    """Each case's decision, once the run's tables and pages are in line with `reviews.csv`."""
    if not folder.reviews_path.exists() and folder.shows({}):
        return {}
    try:
        return _Summaries(Desk(folder)).refresh().decisions
    except (AmyfpError, OSError) as error:  # A run that is archived, or whose files are links, can still be read.
        decisions = current_decisions(folder)
        if not folder.shows(decisions):
            logger.warning("The run's own tables lack the latest decisions, and cannot be written. %s", error)
        return decisions


class _Summaries:
    """The changes and the list. A large study's take seconds to write, so no decision waits for them."""

    def __init__(self, desk: Desk) -> None:
        self.desk, self._timer = desk, threading.Timer(0, self.try_now)

    def refresh(self) -> Standing:
        folder = self.desk.folder
        with gate(folder):
            enter_released_tables(folder)
            standing, listed = self.desk.standing(), folder.listed()
            wanted = Listed.of(standing.results, rejected := rejected_cases(standing.decisions), listed.withheld)
            # Release 0.1.0 noted nothing, and its pages stay as they are until there is a decision to show.
            is_untouched = not (listed.digest or standing.decisions)
            if not (folder.index_path.exists() and (wanted == listed or is_untouched)):
                Report(read_json(folder.run_path, Run)).write_index(folder, standing.results, rejected)
                write_json(folder.listed_path, wanted)
        return standing

    def try_now(self) -> None:
        try:
            self.refresh()
        except (AmyfpError, OSError) as error:
            logger.warning("The changes and the list are not up to date. %s", error)

    def soon(self) -> None:
        self.cancel()
        self._timer = threading.Timer(_PAUSE_S, self.try_now)
        self._timer.start()

    def cancel(self) -> None:
        self._timer.cancel()


def _login_name() -> str:
    with suppress(KeyError, OSError):  # A container's user may have none.
        return getpass.getuser()
    return ""
