"""Write a dataset of simulated amyloid PET scans, with labels, VOIs and true Centiloids."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from amyfp.cli import command
from amyfp.core.heap import lasting_imports


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_simulate", description=__doc__)
    command.add_dataset(parser)
    parser.add_argument("-n", dest="count", type=command.positive_integer, required=True, help="training scans")
    parser.add_argument(
        "--test",
        dest="test_count",
        type=command.whole_number,
        default=0,
        metavar="N",
        help="test scans, of a seventh of the brains and a fifth of the heads, which no training scan then uses",
    )
    parser.add_argument(
        "--tracer",
        dest="tracers",
        action="extend",
        nargs="+",
        default=[],
        metavar="T",
        help="tracers' names or uptake profiles' JSON files (default: the five amyloid tracers)",
    )
    parser.add_argument(
        "--paired", action="store_true", help="scan each person with every tracer; -n and --test then count people"
    )
    parser.add_argument("--anatomy", metavar="DIR", help="FreeSurfer label maps of brains (default: the group atlas)")
    parser.add_argument("--heads", metavar="DIR", help="label maps of whole heads (default: the group atlas)")
    parser.add_argument(
        "--template", metavar="DIR", help="MNI tissue maps and standard VOIs (default: the group atlas)"
    )
    parser.add_argument(
        "--all_targets",
        action="store_true",
        help="also write the further standard masks, MNI coordinates and the resolution, as the built-in model needs",
    )
    command.add_seed(parser)
    command.add_workers(parser)
    return command.run(parser, _simulate, argv)


def _simulate(arguments: Namespace) -> None:
    with lasting_imports():
        from amyfp.workflows.simulate import simulate

    folder = simulate(**vars(arguments))
    print(f"Wrote {len(list(folder.glob('images*/*')))} simulated scans to {folder}")
