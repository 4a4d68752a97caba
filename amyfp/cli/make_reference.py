"""Compute the files that ship beside the built-in model: the group atlas, its landmarks and the pattern tests."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from amyfp.cli import command
from amyfp.core.heap import lasting_imports


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_make_reference", description=__doc__)
    parser.add_argument("-o", dest="output", required=True, metavar="OUT", help="a new folder")
    parser.add_argument("--anatomy", required=True, metavar="DIR", help="FreeSurfer label maps of brains")
    parser.add_argument("--heads", required=True, metavar="DIR", help="label maps of whole heads")
    parser.add_argument("--template", required=True, metavar="DIR", help="MNI tissue maps and standard VOIs")
    parser.add_argument("--keep_atlas", action="store_true", help="copy the brain and head that ship, which is faster")
    command.add_workers(parser)
    return command.run(parser, _make_reference, argv)


def _make_reference(arguments: Namespace) -> None:
    with lasting_imports():
        from amyfp.workflows.make_reference import make_reference

    make_reference(**vars(arguments))
    print(f"Wrote {arguments.output}")
