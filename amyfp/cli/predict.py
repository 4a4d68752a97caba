"""Read amyloid PET scans: Centiloid, SUVR and brain regions. For research; not a medical device."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from amyfp.cli import command
from amyfp.cli.summary import print_results
from amyfp.core.heap import lasting_imports


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_predict", description=__doc__)
    parser.add_argument("-i", dest="scans", required=True, metavar="IN", help="a scan, or a folder of scans")
    parser.add_argument("-o", dest="output", required=True, metavar="OUT", help="the folder for the results")
    parser.add_argument("--tracer", metavar="T", help="for scans whose header or row in cases.csv names none")
    parser.add_argument(
        "--equation", action="extend", nargs="+", metavar="JSON", help="tracers' equations, from amyfp_calibrate"
    )
    parser.add_argument(
        "--measure", dest="measures", action="extend", nargs="+", metavar="JSON", help="your own, for measures.csv"
    )
    parser.add_argument(
        "--explain", action="store_true", help="add a heat map of what drove the regressor to each page"
    )
    parser.add_argument("--save_suvr", action="store_true", help="also write each scan as an SUVR image")
    parser.add_argument("--save_probabilities", action="store_true", help="also write each label's, as CASE.npz")

    study = parser.add_argument_group("for a whole study")
    study.add_argument("--save_mni", action="store_true", help="write the SUVR in MNI space, and the warps both ways")
    study.add_argument(
        "--atlas", dest="atlases", action="extend", nargs="+", metavar="FILE", help="label images in MNI space"
    )
    study.add_argument("--norms", action="extend", nargs="+", metavar="DIR", help="from amyfp_make_norms, for z-scores")
    study.add_argument(
        "--resolution",
        dest="resolution_mm",
        type=command.positive_number,
        metavar="MM",
        help="smooth each scan to this FWHM",
    )

    command.add_model(parser, required=False)

    networks = parser.add_argument_group("running the networks")
    command.add_device(networks)
    command.add_workers(networks)
    networks.add_argument("--disable_tta", dest="mirror", action="store_false", help="skip the mirror image")
    networks.add_argument(
        "-step_size", type=command.positive_number, default=0.5, help="of a sliding window, in patches (default: 0.5)"
    )
    networks.add_argument("--fine_labels", action="store_true", help="slightly better labels, in twice the time")
    networks.add_argument("--float32", action="store_true", help="even where 16 bits are faster")

    runs = parser.add_argument_group("earlier and parallel runs")
    again = runs.add_mutually_exclusive_group()
    again.add_argument("--continue_prediction", dest="resume", action="store_true", help="complete the run in OUT")
    again.add_argument("--overwrite", action="store_true", help="replace the run in OUT")
    runs.add_argument(
        "-num_parts", dest="parts", type=command.positive_integer, default=1, metavar="N", help="runs that share OUT"
    )
    runs.add_argument(
        "-part_id", dest="part", type=command.whole_number, default=0, metavar="K", help="this one, from 0 to N - 1"
    )
    return command.run(parser, _predict, argv)


def _predict(arguments: Namespace) -> int:
    with lasting_imports():
        from amyfp.workflows.predict import predict

    results = predict(**vars(arguments))
    print_results(results, arguments.output)
    return command.SOME_SCAN_FAILED if any(result.status == "failed" for result in results) else command.DONE
