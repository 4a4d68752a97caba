"""Train the U-Net or the regressor on one fold of a preprocessed dataset."""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from amyfp.cli import command
from amyfp.cli.processes import as_leader_of
from amyfp.core.errors import AmyfpError
from amyfp.core.heap import lasting_imports

if TYPE_CHECKING:
    from amyfp.models.folder import FoldFolder

_FOLLOWERS_SILENCE_S = 10


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_train", description=__doc__)
    parser.add_argument("dataset", help="1, 001 or Dataset001_Name")
    parser.add_argument("network", choices=("unet", "regressor"))
    parser.add_argument("fold", nargs="?", type=command.fold, default=0, help="0 to 4, or all (default: 0)")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=command.positive_number, metavar="M", help="fit the whole run into this time")
    length.add_argument("--steps", type=command.positive_integer, metavar="N", help="in place of the plans' number")
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--c", dest="resume", action="store_true", help="go on from the last checkpoint")
    again.add_argument("--overwrite", action="store_true", help="start again, and replace an earlier run at the end")
    again.add_argument("--val", action="store_true", help="do not train; validate a finished run again")
    parser.add_argument("-pretrained_weights", dest="pretrained", metavar="MODEL", help="a model folder, or builtin")
    parser.add_argument(
        "--patience",
        type=command.positive_integer,
        metavar="N",
        help="stop after this many checks without a better validation loss (default: 8 of up to 20, or the paper's)",
    )
    command.add_learning_rate(parser, "in place of the plans' rate")
    command.add_configuration(parser)
    parser.add_argument(
        "-num_gpus",
        type=command.positive_integer,
        default=1,
        metavar="N",
        help="share each batch among N processes on this machine; short for torchrun",
    )
    command.add_seed(parser)
    command.add_device(parser)
    return command.run(parser, partial(_train, sys.argv[1:] if argv is None else argv), argv)


def _train(argv: Sequence[str], arguments: Namespace) -> int:
    options = vars(arguments)
    if options.pop("val"):
        with lasting_imports():
            from amyfp.workflows.train import validate_again

        named = ("dataset", "network", "fold", "plans_name", "trainer", "device")
        _print_validation(validate_again(**{name: options[name] for name in named}))
        return command.DONE

    follows = os.environ.get("RANK", "0") != "0"
    with as_leader_of(options.pop("num_gpus"), "amyfp.cli.train", argv):
        with lasting_imports():
            from amyfp.workflows.train import train

        try:
            folder = train(**options)
        except AmyfpError:
            if follows:  # The leader mostly meets the same mistake, says so, and ends this process meanwhile.
                time.sleep(_FOLLOWERS_SILENCE_S)
            raise
    if not follows:
        _print_validation(folder)
    return command.DONE


def _print_validation(folder: "FoldFolder") -> None:
    from amyfp.models.summary import describe_validation

    print("", *describe_validation(folder), sep="\n")
    print(f"The network, its log and its learning curves are in {folder.path}")


if __name__ == "__main__":
    sys.exit(main())
