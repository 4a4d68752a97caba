"""A network's validation in a few figures, as a person is told of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from amyfp.models.folder import FoldFolder


@dataclass(frozen=True)
class ValidationSummary:
    """A figure is None where no case has both a value and its reference."""

    scans: int
    people: int
    mean_dice: float | None
    mean_error_cl: float | None
    worst_error_cl: float | None


def summarise_validation(folds: Sequence[FoldFolder]) -> ValidationSummary:
    cases = [case for fold in folds for case in fold.validation.cases]
    dice = [case.mean_dice for case in cases if case.mean_dice is not None]
    errors_cl = [abs(case.centiloid_error) for case in cases if case.centiloid_error is not None]
    return ValidationSummary(
        scans=len(cases),
        people=len({case.subject for case in cases}),
        mean_dice=fmean(dice) if dice else None,
        mean_error_cl=fmean(errors_cl) if errors_cl else None,
        worst_error_cl=max(errors_cl, default=None),
    )
