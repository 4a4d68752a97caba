"""Write a run as a BIDS derivative dataset, as DICOM objects in the scans' studies, or as an Excel workbook."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence

from amyfp.cli import command
from amyfp.core.counting import counted
from amyfp.core.heap import lasting_imports

_IDENTITY = "DICOM files carry each patient's identity, as the scans do. Store and send them as you would the scans."


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_export_results", description=__doc__, epilog=f"The {_IDENTITY}")
    parser.add_argument("-i", dest="run", required=True, metavar="OUT", help="the output folder of amyfp_predict")
    parser.add_argument("--to", required=True, type=str.lower, choices=("bids", "dicom", "xlsx"), help="the form")
    parser.add_argument("-o", dest="output", required=True, metavar="DEST", help="a folder, or for xlsx also a file")
    parser.add_argument("--scans", metavar="IN", help="for dicom: the run's input, if it has moved")
    parser.add_argument("--overwrite", action="store_true", help="replace the export of another run in DEST")
    return command.run(parser, _export_results, argv)


def _export_results(arguments: Namespace) -> int:
    with lasting_imports():
        from amyfp.workflows.export_results import export_results

    exported = export_results(**vars(arguments))
    for reason, count in Counter(exported.left_out.values()).items():
        print(f"Left out {counted(count, 'scan')} that {reason}.")
    for case, reason in exported.faults.items():
        print(f"{case} was not exported. {reason}")
    if arguments.to == "xlsx":
        print(f"Wrote {exported.files[0]}.")
    else:
        print(f"Wrote {counted(len(exported.files), 'file')} into {arguments.output}.")
    if arguments.to == "dicom":
        print(f"These {_IDENTITY}")
    return command.SOME_SCAN_FAILED if exported.faults else command.DONE
