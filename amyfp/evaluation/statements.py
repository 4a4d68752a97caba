"""What must be said with any figure: whose data it is, and what is not in it."""

from amyfp.core.counting import scans_of_people
from amyfp.schemas.evaluation import Estimate, Evaluation, Sample, SampleEstimate

_KINDS = {True: "Simulated data", False: "Real data", None: "Data not stated to be real or simulated"}


def provenance(evaluation: Evaluation, sample: Sample | SampleEstimate) -> str:
    return f"{_KINDS[evaluation.source.simulated]}: {scans_of_people(sample.scans, sample.people)}."


def caveats(evaluation: Evaluation) -> list[str]:
    counts, extra = evaluation.counts, evaluation.without_reference
    lines = [
        f"Of the reference's scans, {counts.ok} ok and {counts.review} under review are scored. "
        f"{counts.failed} failed and {counts.missing} not predicted have no values, and are in no figure.",
        evaluation.overlap.statement,
    ]
    if extra:
        lines.append(f"Not in the reference, and so not scored: {len(extra)} of the predictions, such as {extra[0]}.")
    return [*lines, *evaluation.notes]


def with_interval(estimate: Estimate | None, digits: int) -> str:
    if estimate is None:
        return "\N{EN DASH}"
    interval = "" if estimate.low is None else f" ({estimate.low:z.{digits}f} to {estimate.high:z.{digits}f})"
    return f"{estimate.value:z.{digits}f}{interval}"
