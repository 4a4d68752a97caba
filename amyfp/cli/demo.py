"""Simulate a few amyloid PET scans and read them with the built-in model."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from amyfp.cli import command
from amyfp.core.heap import lasting_imports


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_demo", description=__doc__)
    parser.add_argument("-o", dest="output", default="amyfp_demo", metavar="OUT", help="(default: amyfp_demo)")
    return command.run(parser, _demo, argv)


def _demo(arguments: Namespace) -> int:
    with lasting_imports():
        from amyfp.quantification.centiloid import shown_centiloid
        from amyfp.workflows.demo import demo

    scans = demo(arguments.output)
    print(f"\n{'case':<7}{'tracer':<14}{'true CL':>8}{'read CL':>9}  status")
    for scan in scans:
        result = scan.result
        value = "" if result.centiloid is None else shown_centiloid(result.centiloid)
        remarks = ": ".join(filter(None, (result.status, result.category, result.message)))
        print(f"{result.case:<7}{result.tracer or '':<14}{scan.true_centiloid:>8.1f}{value:>9}  {remarks}")
    print("\nThese simulated scans show how amyfp runs, not how accurate it is.")
    print(f"Open {Path(arguments.output) / 'results' / 'index.html'} to see where each was measured.")
    print("For your own scans: amyfp_predict -i SCANS -o RESULTS --tracer TRACER")
    return command.SOME_SCAN_FAILED if any(scan.result.status == "failed" for scan in scans) else command.DONE
