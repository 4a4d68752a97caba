"""Make a normal database from a run on controls, for amyfp_predict --norms."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence

from amyfp.cli import command
from amyfp.core.heap import lasting_imports


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_make_norms", description=__doc__)
    parser.add_argument("-i", dest="run", required=True, metavar="OUT", help="a run of amyfp_predict --save_mni")
    parser.add_argument("-o", dest="output", required=True, metavar="DIR", help="a new folder for the norms")
    parser.add_argument("--tracer", metavar="T", help="if the run has several")
    parser.add_argument(
        "--where",
        action="extend",
        nargs="+",
        type=_condition,
        default=[],
        metavar="COLUMN=VALUE",
        help="which scans are controls, by further columns of cases.csv (default: all)",
    )
    parser.add_argument("--exclude", action="extend", nargs="+", default=[], metavar="CASE", help="leave these out")
    parser.add_argument("--overwrite", action="store_true", help="replace the norms in DIR")
    return command.run(parser, _make_norms, argv)


def _condition(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"must be like group=control, not {text}")
    return column.strip(), value.strip()


def _make_norms(arguments: Namespace) -> None:
    with lasting_imports():
        from amyfp.core.errors import AmyfpError
        from amyfp.workflows.make_norms import make_norms

    if len(where := dict(arguments.where)) < len(arguments.where):
        raise AmyfpError("--where takes one value for each column. Give the controls a column of their own.")
    arguments.where = where
    norms = make_norms(**vars(arguments)).description
    ages = "adjusted for age" if norms.ages else "not adjusted for age, which needs the column age in cases.csv"
    print(f"Wrote {arguments.output}, from {norms.controls} controls of {norms.basis.tracer}, {ages}.")
