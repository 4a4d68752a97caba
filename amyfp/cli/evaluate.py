"""Score predictions against a reference, or a model's cross-validation, beside the figures of the two papers."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from amyfp.cli import command
from amyfp.core.counting import scans_of_people
from amyfp.core.heap import lasting_imports


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_evaluate", description=__doc__)
    parser.add_argument("-o", dest="output", required=True, metavar="OUT", help="the folder for JSON, CSV and the page")
    parser.add_argument(
        "-d", dest="dataset", help="1, 001 or Dataset001_Name: the reference, or without -i the model's"
    )
    parser.add_argument("-m", dest="model", help="a model folder: to cross-validate, or with -i if it has moved since")
    parser.add_argument("--overwrite", action="store_true", help="replace the evaluation in OUT")

    predictions = parser.add_argument_group("predictions")
    predictions.add_argument("-i", dest="predictions", metavar="IN", help="an output folder of amyfp_predict")
    predictions.add_argument(
        "-r",
        dest="reference",
        metavar="REF",
        help="in place of -d: a table with case and centiloid, or a dataset folder",
    )
    predictions.add_argument(
        "--part", choices=("test", "training"), help="of the dataset (default: test, if any of it was predicted)"
    )
    command.add_workers(parser)

    validation = parser.add_argument_group("cross-validation")
    command.add_configuration(validation)
    command.add_folds(validation)

    parser.add_argument(
        "--threshold",
        dest="threshold_cl",
        type=command.positive_number,
        default=30.0,
        metavar="CL",
        help="a scan is positive above this Centiloid (default: 30)",
    )
    command.add_seed(parser)
    return command.run(parser, _evaluate, argv)


def _evaluate(arguments: Namespace) -> None:
    with lasting_imports():
        from amyfp.evaluation.output import PAGE
        from amyfp.evaluation.statements import caveats, provenance, with_interval
        from amyfp.workflows.evaluate import evaluate

    evaluation = evaluate(**vars(arguments))
    print(provenance(evaluation, evaluation.counts), *caveats(evaluation), sep="\n")
    for column, scores in evaluation.centiloids.items():
        found = scores.overall
        print(
            f"{column}, on {scans_of_people(found.scans, found.people)}: MAE {with_interval(found.mae_cl, 1)} CL, "
            f"slope {with_interval(found.slope, 2)}, R2 {with_interval(found.r2, 3)}"
        )
    for name, each in evaluation.measures.items():
        error = with_interval(each.mae_percent, 2)
        print(f"SUVR of {name}, on {scans_of_people(each.scans, each.people)}: MAE {error}%")
    if dice := evaluation.regions.mean_dice:
        print(f"Mean Dice, on {scans_of_people(dice.scans, dice.people)}: {with_interval(dice, 3)}")
    print(f"Wrote {Path(arguments.output) / PAGE}")
