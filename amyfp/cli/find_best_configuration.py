"""Compare a dataset's trained plans, trainers and their ensembles on the validation cases that they share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from amyfp.cli import command
from amyfp.core.counting import scans_of_people
from amyfp.core.heap import lasting_imports

if TYPE_CHECKING:
    from amyfp.evaluation.ranking import Ranking


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("amyfp_find_best_configuration", description=__doc__)
    parser.add_argument("dataset", help="1, 001 or Dataset001_Name")
    parser.add_argument("-p", dest="plans_names", nargs="+", metavar="NAME", help="only these plans")
    parser.add_argument("-tr", dest="trainers", nargs="+", metavar="NAME", help="only these trainers")
    parser.add_argument(
        "-f", dest="folds", type=command.whole_number, nargs="+", metavar="FOLD", help="only these folds"
    )
    parser.add_argument("--disable_ensembling", dest="ensembles", action="store_false", help="only single models")
    command.add_seed(parser)
    return command.run(parser, _find_best_configuration, argv)


def _find_best_configuration(arguments: Namespace) -> None:
    with lasting_imports():
        from amyfp.workflows.find_best_configuration import find_best_configuration

    best = find_best_configuration(**vars(arguments))
    for network, ranking in best.rankings.items():
        print(*_table("U-Nets" if network == "unet" else "Regressors", ranking), "", sep="\n")
    print("These cases also steered training and this choice, so judge the winner on a test set. To predict with it:")
    print(best.command)


def _table(title: str, ranking: "Ranking") -> Iterator[str]:
    from amyfp.evaluation.bootstrap import LEAST_PEOPLE
    from amyfp.evaluation.statements import with_interval

    cases = scans_of_people(ranking.scans, ranking.people, "simulated" if ranking.simulated else "real")
    intervals = "with 95% intervals" if ranking.people >= LEAST_PEOPLE else "who are too few for intervals"
    yield f"{title}, on {cases}, {intervals}:"
    best, *others = ranking.rows
    digits = 2 if best.error.value >= 1 else 3
    rows = [("model", ranking.measure, "more than the best")] + [
        (
            " + ".join(row.members),
            with_interval(row.error, digits),
            with_interval(row.over_best, digits) * (row != best),
        )
        for row in ranking.rows
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    if close := [" + ".join(row.members) for row in others if row.over_best.low is None or row.over_best.low <= 0]:
        yield f"The first is not shown to be better than: {', '.join(close)}."
    if ranking.left_out:
        yield f"Left out, for giving too few values: {', '.join(ranking.left_out)}."
    yield from ranking.caveats
