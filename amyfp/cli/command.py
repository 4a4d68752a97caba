"""What every command shares: its messages, its exit codes and the options that several have."""

import atexit
import io
import logging
import math
import os
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from amyfp.core.errors import AmyfpError
from amyfp.core.exhaustion import disk_fault, is_out_of_memory
from amyfp.core.heap import tuning_allowed

DONE, SOME_SCAN_FAILED, WRONG_CALL, INTERRUPTED = 0, 1, 2, 130


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), flush=True)


def run(parser: ArgumentParser, action: Callable[[Namespace], int | None], argv: Sequence[str] | None) -> int:
    """Parse the call and act on it. What a user can put right ends in a message, not a traceback."""
    arguments, codes = parser.parse_args(argv), list[int]()
    if argv is None and Path(sys.argv[0]).name == parser.prog:  # The process is the command's own.
        atexit.register(_exit_at_once, codes)  # Before the libraries register theirs, so that it comes after them.
    codes.append(_act(parser, action, arguments))
    return codes[0]


def _exit_at_once(codes: Sequence[int]) -> None:
    """Every file is closed by now, and taking torch apart would add a twentieth to a single scan's time."""
    with suppress(OSError):  # Python then reports that in its usual way.
        sys.stdout.flush()
        sys.stderr.flush()
        for code in codes:
            os._exit(code)


def _act(parser: ArgumentParser, action: Callable[[Namespace], int | None], arguments: Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A case's name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("amyfp")
    logger.handlers = [_Printer()]
    logger.setLevel(logging.INFO)
    # numpy's products are small here, and its idle threads would spin on cores that other scans need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A scheduler's request to stop gets the same orderly end as Ctrl-C.
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tuning_allowed():
            return action(arguments) or DONE
    except KeyboardInterrupt:
        print(f"{parser.prog}: interrupted.", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if not (message := _message(error)):
            raise
        print(f"{parser.prog}:", message, *getattr(error, "__notes__", ()), file=sys.stderr)
        return WRONG_CALL
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)


def _message(error: Exception) -> str | None:
    """None for a fault of amyfp's own, whose traceback is needed to mend it."""
    if is_out_of_memory(error):
        return "The machine ran out of memory. Free some, or ask for more."
    return disk_fault(error) or (str(error) if isinstance(error, AmyfpError | OSError) else None)


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def positive_integer(text: str) -> int:
    return int(positive_number(str(int(text))))


def whole_number(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"must be a whole number, 0 or more, not {text}")
    return int(text)


def fold(text: str) -> int | str:
    if text != "all" and not text.strip().isdecimal():
        raise ArgumentTypeError(f"must be a fold's number, or all, not {text}")
    return text if text == "all" else int(text)


def add_dataset(parser: ArgumentParser) -> None:
    parser.add_argument("-d", dest="dataset", required=True, help="the dataset: 1, 001 or Dataset001_Name")


def add_model(parser: ArgumentParser, *, required: bool) -> None:
    model = parser.add_argument_group("the model" + ("" if required else " (default: the built-in one)"))
    which = model.add_mutually_exclusive_group(required=required)
    which.add_argument("-d", dest="dataset", help="the dataset that it was trained on: 1, 001 or Dataset001_Name")
    several = "" if required else "; several make an ensemble"
    which.add_argument("-m", dest="model", nargs="+" if several else None, help=f"a model's folder or archive{several}")
    add_configuration(model)
    add_folds(model)


def add_configuration(parser: _ActionsContainer) -> None:
    """Which of a dataset's models."""
    parser.add_argument("-p", dest="plans_name", default="amyfpPlans", metavar="NAME", help="the plans' name")
    parser.add_argument("-tr", dest="trainer", default="default", metavar="NAME", help="the trainer's name")


def add_folds(parser: _ActionsContainer) -> None:
    parser.add_argument(
        "-f", dest="folds", type=fold, nargs="+", metavar="FOLD", help="(default: every numbered fold, or else all)"
    )


def add_device(parser: _ActionsContainer) -> None:
    parser.add_argument("-device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


def add_workers(parser: _ActionsContainer) -> None:
    parser.add_argument(
        "-np", dest="workers", type=positive_integer, metavar="N", help="scans at a time (default: one a core, up to 8)"
    )


def add_learning_rate(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("--learning_rate", type=positive_number, metavar="RATE", help=purpose)


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole_number, default=0, help="of every random choice (default: 0)")
