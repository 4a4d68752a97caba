"""Write a trained model as one archive, which amyfp_predict -m takes. It names no case or subject."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from amyfp.cli import command
from amyfp.core.heap import lasting_imports


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_export_model", description=__doc__)
    parser.add_argument("-o", dest="output", required=True, metavar="OUT.zip", help="the archive to write")
    command.add_model(parser, required=True)
    return command.run(parser, _export_model, argv)


def _export_model(arguments: Namespace) -> None:
    with lasting_imports():
        from amyfp.workflows.export_model import export_model

    export_model(**vars(arguments))
    print(f"Wrote {arguments.output}")
