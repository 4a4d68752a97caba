"""Import a study as a dataset folder: average the right frames, carry labels and VOIs onto each PET scan from
FreeSurfer or from a PiB scan, and draw an overlay of each to check."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from typing import get_args

from amyfp.cli import command
from amyfp.core.counting import counted
from amyfp.core.errors import AmyfpError
from amyfp.core.heap import lasting_imports

_CASES_SHOWN = 20


def main(argv: Sequence[str] | None = None) -> int:
    # An option that is not given is left to the function's default.
    parser = ArgumentParser("amyfp_convert", description=__doc__, argument_default=SUPPRESS)
    parser.add_argument("source", choices=("gaain", "oasis3", "adni", "bids", "table"), help="the input's layout")
    parser.add_argument("-i", dest="path", required=True, metavar="IN", help="the download's folder, or the table")
    command.add_dataset(parser)

    facts = parser.add_argument_group("Centiloids and tracers")
    facts.add_argument("--table", metavar="FILE", help="the archive's table of Centiloids (default: the one in IN)")
    facts.add_argument("--cases", metavar="FILE", help="a cases.csv, whose cells override what the source says")
    facts.add_argument(
        "--centiloid_kind",
        choices=("standard", "anatomical", "partial_volume_corrected", "other"),
        help="how the Centiloids in your own table were measured; for oasis3, which column to read",
    )
    facts.add_argument("--tracer", metavar="T", help="for scans whose header and path name none")
    facts.add_argument("--only", nargs="+", metavar="T", help="import these tracers alone")
    facts.add_argument(
        "--window",
        action="append",
        nargs=3,
        metavar=("T", "START", "END"),
        help="minutes to average for a tracer (default: its standard window); a new name declares a new tracer",
    )

    space = parser.add_argument_group("labels and space")
    space.add_argument("--labels", choices=("builtin", "paper"), help="the built-in set (default) or the paper's 30")
    space.add_argument(
        "--standard_vois",
        metavar="FOLDER",
        help="place these standard VOIs from each FreeSurfer run (default: the built-in model finds them in the PET)",
    )
    space.add_argument(
        "--from_pib",
        action="store_true",
        help="label scans without FreeSurfer by the built-in model's reading of their subject's PiB scan",
    )
    space.add_argument("--template", metavar="FILE", help="align every scan to this T1 or PET image in MNI space")
    space.add_argument(
        "--max_mri_days", type=command.whole_number, metavar="N", help="from a PET scan to its MRI (default: 365)"
    )
    space.add_argument(
        "--min_fit",
        type=float,
        metavar="F",
        help="a worse registration gives no labels (default: 0.5 to an MRI, 0.6 to a PiB scan)",
    )

    parser.add_argument("--keep_doubtful", action="store_true", help="import scans that would need review too")
    parser.add_argument("--test_share", type=float, metavar="F", help="of subjects, for the test set (default: 0)")
    command.add_seed(parser)
    command.add_workers(parser)
    command.add_device(parser)
    return command.run(parser, _convert, argv)


def _convert(arguments: Namespace) -> int:
    with lasting_imports():
        from amyfp.conversion.outcome import IMPORTED_TABLE, SKIPPED_TABLE
        from amyfp.schemas.dataset import TargetName
        from amyfp.workflows.convert import convert

    options = vars(arguments)
    try:
        windows_min = {name: (float(start), float(end)) for name, start, end in options.pop("window", ())}
    except ValueError as error:
        raise AmyfpError("--window takes a tracer and two numbers of minutes: --window florbetapir 50 70.") from error
    done = convert(**options, windows_min=windows_min)

    for one in [one for one in done.outcomes if one.status in ("review", "failed")][:_CASES_SHOWN]:
        print(f"{one.row.case}: {one.status}. {one.message}")
    count = Counter(one.status for one in done.outcomes)
    imported = [one for one in done.outcomes if one.imported]
    subjects = len({one.row.subject for one in imported})
    centiloids = sum(one.row.centiloid is not None for one in imported)
    by_model = {target: " (model-labelled)" * (target in done.model_labelled) for target in get_args(TargetName)}
    print(
        f"Wrote {counted(len(imported), 'case')} of {counted(subjects, 'subject')} to {done.folder}\n"
        f"  {sum(one.has_labels for one in imported)} with labels{by_model['labels']}, "
        f"{sum(one.has_vois for one in imported)} with VOIs{by_model['vois']}, "
        f"{centiloids} with a Centiloid{by_model['centiloid'] or f' ({done.centiloid_kind})' * (centiloids > 0)}\n"
        f"  {count['review']} to review: see {IMPORTED_TABLE}, and look through overlays/\n"
        f"  {count['failed']} failed and {count['skipped'] + len(done.skipped)} skipped: see {SKIPPED_TABLE}"
    )
    return command.SOME_SCAN_FAILED if count["failed"] else command.DONE
