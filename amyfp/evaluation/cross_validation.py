"""A model's cross-validation: what each fold's network made of the cases that it was not trained on."""

from collections.abc import Sequence

from amyfp.core.errors import AmyfpError
from amyfp.evaluation.gathered import Gathered
from amyfp.evaluation.trained_subjects import describe_overlap, trained_in
from amyfp.models.folder import FoldFolder, Model
from amyfp.schemas.evaluation import ScoredCase, Source

_NO_BRAIN = "No brain was found, so the head was placed by its intensity."
_NOTES = (
    "Validation cases also steer training, and a U-Net's bias is levelled on them, so a test set is the better judge.",
    "A scan's status says only whether its brain was found: prediction's other checks are not run.",
)


def gather_cross_validation(model: Model) -> Gathered:
    unet, regressor = _cases_of(model.unet), _cases_of(model.regressor)
    if not (unet or regressor):
        raise AmyfpError(f"{model.name} keeps no validation cases. Predict a test set, and give its folder with -i.")
    # As in prediction, the U-Net's Centiloid comes first. One column never mixes the two networks.
    first = unet if any(case.centiloid is not None for case in unet.values()) else regressor
    cases = []
    for name, case in sorted((regressor | unet).items()):
        both = [network[name] for network in (unet, regressor) if name in network]
        merged = {
            "centiloid": first[name].centiloid if name in first else None,
            "centiloid_regressor": regressor[name].centiloid if name in regressor else None,
            "trained_on": any(each.trained_on for each in both) or case.trained_on,
        }
        cases.append(case.model_copy(update=merged))

    descriptions = [fold.description for fold in model.folds]
    datasets = " and ".join(dict.fromkeys(description.dataset_name for description in descriptions))
    folds = ", ".join(fold.name for fold in model.folds)
    source = Source(
        kind="cross_validation",
        model=model.name,
        predictions=None,
        reference=f"the validation cases of {datasets} ({folds})",
        simulated=any(description.dataset.simulated for description in descriptions),
    )
    overlap = describe_overlap(cases, trained_in(model.folds).why_unknown)
    return Gathered(source, tuple(cases), model.tracers, overlap, notes=_NOTES)


def _cases_of(folds: Sequence[FoldFolder]) -> dict[str, ScoredCase]:
    cases: dict[str, ScoredCase] = {}
    for fold in folds:
        trained = trained_in([fold])
        for case in fold.validation.cases:
            if case.case in cases:
                raise AmyfpError(
                    f"{fold.path} and an earlier fold both validate {case.case!r}, so they come from different "
                    "splits. Choose folds of one split with -f."
                )
            cases[case.case] = ScoredCase(
                **case.model_dump(include=set(ScoredCase.model_fields)),
                status="ok" if case.evidence else "review",
                message="" if case.evidence else _NO_BRAIN,
                trained_on=trained.includes(case.subject),
            )
    return cases
