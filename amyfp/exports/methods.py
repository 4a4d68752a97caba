"""`methods.md`: a paragraph for a paper. It tells what was done to the scans that have values, not what was asked."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from amyfp.core.counting import counted
from amyfp.core.digits import minutes
from amyfp.exports.references import cite, cited_in, source_of
from amyfp.io.results import OutputFolder
from amyfp.models.folder import Model
from amyfp.quantification.centiloid import NEGATIVE_BELOW, POSITIVE_ABOVE
from amyfp.quantification.quantities import Quantity, quantify
from amyfp.schemas.metric import BUILTIN_METRICS, Pool, Window
from amyfp.schemas.norms import NormsDescription
from amyfp.schemas.results import CaseResult, Method, Run
from amyfp.schemas.tracers import Tracer

Results = Sequence[CaseResult]

_PREFACE = (
    "amyfp wrote this from the run in this folder. The counts are of its own statuses, so add what your reviewers "
    "decided. Its equations and references are second-hand, so check them against the originals."
)
_CENTILOID_BY: dict[Method, str] = {
    "standard_vois": "the standardised uptake value ratio (SUVR) of the standard cortical volume of interest over the "
    "whole cerebellum, by the equation in the table",
    "mcsuvr": "the mean cortical standardised uptake value ratio (SUVR) over cerebellar grey matter, by the equation "
    "in the table",
    "regressor": "the regression network",
}
_WITHOUT_Z_SCORES = {"norms_unfit", "norms_need_age"}


def write_methods(
    folder: OutputFolder,
    run: Run,
    results: Results,
    model: Model,
    tracers: Sequence[Tracer],
    norms: Iterable[NormsDescription] = (),
) -> None:
    """`tracers` are as the run knew them, with the equations of its model and of its equation files."""
    measured = [result for result in results if result.status != "failed"]
    sentences = [
        *_on_the_model(run, model),
        *_on_the_tracers(measured),
        *_on_the_frames(measured),
        *_on_smoothing(run, measured),
        *_on_the_measures(measured),
        *_on_mni_space(run, measured, norms),
        _on_the_statuses(results),
    ]
    text = "\n\n".join(
        filter(None, ["# Methods", f"*{_PREFACE}*", " ".join(sentences), _table(run, measured, tracers)])
    )
    if references := cited_in(text):
        text += "\n\n## References\n\n" + "\n".join(f"- {each}" for each in references)
    with folder.ledger.replacing(folder.methods_path) as partial:
        partial.write_text(text + "\n", encoding="utf-8", errors="replace")


def _on_the_model(run: Run, model: Model) -> Iterator[str]:
    others = model.channels.others
    inputs = f"together with {_listed(others)}" if others else "from the PET image alone"
    yield f"Scans were quantified {inputs} with amyfp {run.amyfp_version}."
    counts = ((len(model.unet), "U-Net"), (len(model.regressor), "regression network"))
    networks = _listed(counted(*each) for each in counts if each[0])
    if model.is_builtin:
        name, data = "Its built-in model", f"PET simulated from real anatomies ({cite('klein')}; {cite('billot')})"
    else:
        datasets = {fold.description.dataset_name: fold.description.dataset for fold in model.folds}
        name, data = (
            "The model",
            _listed(
                f"the {'simulated ' * each.simulated}{'model-labelled ' * bool(each.model_labelled)}dataset {key}"
                for key, each in datasets.items()
            ),
        )
    yield f"{name} (SHA-256 {run.model_sha256[:12]}) consists of {networks}, and was trained on {data}."
    if model.unet:
        yield "Regions were segmented and measured on each scan's own grid, without partial-volume correction."


def _on_the_tracers(results: Results) -> Iterator[str]:
    windows: defaultdict[str, list[Window | None]] = defaultdict(list)
    for result in sorted(results, key=lambda result: (not result.tracer, result.tracer)):
        windows[result.tracer or "not stated"].append(result.window_min)
    if tracers := [f"{tracer} in {counted(len(own), 'scan')}" for tracer, own in windows.items()]:
        yield f"The tracer was {_listed(tracers)}."
    for tracer, own in windows.items():
        if timed := [window for window in own if window]:
            starts, ends = (_range(edges) for edges in zip(*timed, strict=True))
            when = (
                f"images began {starts} and ended {ends}" if len(set(timed)) > 1 else f"window was {minutes(timed[0])}"
            )
            scans = f"{counted(len(timed), 'scan')} with {tracer.replace('not stated', 'an unstated tracer')}"
            yield f"For {scans}, the {when} minutes after injection."
    if untimed := sum(not result.window_min for result in results):
        yield f"The time after injection was not stated for {counted(untimed, 'scan')}."


def _on_the_frames(results: Results) -> Iterator[str]:
    if counts := [len(result.frames) for result in results if len(result.frames) > 1]:
        yield f"In {counted(len(counts), 'dynamic scan')}, {_range(counts)} frames were averaged."
    if distances_mm := _values_of("head_motion", results):
        yield (
            f"In {len(distances_mm)} of these the head had moved, by up to {max(distances_mm):.1f} mm, and the frames "
            "were first aligned rigidly to the earliest."
        )
    for code, what in (
        ("gates_averaged", "the gates were averaged"),
        ("decay_corrected", "amyfp corrected for decay"),
        ("measure_in_wider_window", "measures that hold in a wider window were taken from that window's frames"),
    ):
        if scans := sum(code in _codes(result) for result in results):
            yield f"In {counted(scans, 'scan')}, {what}."


def _on_smoothing(run: Run, results: Results) -> Iterator[str]:
    if wanted_mm := run.options.resolution_mm:
        smoothed = sum(result.smoothed_to_mm is not None for result in results)
        yield (
            f"To reach a common resolution of {wanted_mm:g} mm (full width at half maximum), {smoothed} of "
            f"{counted(len(results), 'scan')} had Gaussian smoothing before they were measured."
        )


def _on_the_measures(results: Results) -> Iterator[str]:
    methods = Counter(result.centiloid_method for result in results if result.centiloid_method)
    for method, count in methods.most_common():
        yield f"In {counted(count, 'scan')}, the Centiloid ({cite('klunk')}) came from {_CENTILOID_BY[method]}."
    if any(result.category for result in results):
        yield (
            f"Values below {NEGATIVE_BELOW:g} CL were classed as negative, those above {POSITIVE_ABOVE:g} CL as "
            f"positive, and the others as intermediate ({cite('collij')})."
        )
    if tau := sum("centaur_universal" in result.measures for result in results):
        yield (
            f"In {counted(tau, 'tau scan')}, uptake was measured in the CenTauR masks, relative to cerebellar cortex "
            f"({cite('villemagne')})."
        )
    intervals = (each.suvr_low for result in results for each in result.measures.values())
    if any(low is not None for low in (*intervals, *(result.centiloid_low for result in results))):
        yield (
            "The 95% intervals combine the model's validation error with the test-retest variation of an amyloid "
            f"SUVR ({cite('smith')})."
        )


def _on_mni_space(run: Run, results: Results, norms: Iterable[NormsDescription]) -> Iterator[str]:
    options = run.options
    if results and (options.save_mni or options.atlases or options.masks or options.norms):
        yield "Scans were mapped to MNI space by the coordinates that the built-in U-Net predicts for their voxels."
    if results and options.atlases:
        yield f"SUVRs were also measured in the regions of {_listed(f'the atlas {name}' for name in options.atlases)}."
    scored = {result.tracer for result in results if not _codes(result) & _WITHOUT_Z_SCORES}
    for each in (each for each in norms if each.basis.tracer in scored):
        ages = each.ages and f"adjusted for age (mean {each.ages.mean_years:.0f}, SD {each.ages.sd_years:.0f} years)"
        yield (
            f"Z-scores for {each.basis.tracer} were taken against {each.controls} controls, and were "
            f"{ages or 'not adjusted for age'}."
        )


def _on_the_statuses(results: Results) -> str:
    counts = Counter(result.status for result in results)
    return (
        f"Of {counted(len(results), 'scan')}, the automatic checks passed {counts['ok']}, flagged {counts['review']} "
        f"for review, and gave no value to {counts['failed']}."
    )


def _table(run: Run, results: Results, tracers: Sequence[Tracer]) -> str:
    """Each measure that has an SUVR, by tracer, with the very equation and cut-off that it was given."""
    metrics, known = BUILTIN_METRICS | {each.name: each for each in run.options.measures}, {t.name: t for t in tracers}
    taken = Counter(
        (name, result.tracer or "", each.window_min)
        for result in results
        for name, each in result.measures.items()
        if each.suvr is not None
    )
    counts: Counter[tuple[str, ...]] = Counter()
    for (name, tracer, window_min), count in taken.items():
        quantity = quantify(metrics[name], None, known.get(tracer), window_min)
        pools = map(_pooled, (quantity.metric.target, quantity.metric.reference))
        counts[name, *pools, tracer or "not stated", _rules(quantity, tracer)] += count
    rows: list[Sequence[str]] = [
        ("Measure", "Target", "Reference", "Tracer", "Equation and categories", "Scans"),
        ("---",) * 6,
    ]
    rows += [(*cells, str(count)) for cells, count in sorted(counts.items())]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in row)} |" for row in rows) if counts else ""


def _rules(quantity: Quantity, tracer: str) -> str:
    metric, parts = quantity.metric, []
    if line := quantity.equation:
        is_published = metric.name in BUILTIN_METRICS and line in metric.equations
        source = source_of(metric.name, tracer) if is_published else "given with the run or its model"
        sign = "-" if line.intercept < 0 else "+"
        parts.append(f"{metric.unit or 'CL'} = {line.slope:.6g} x SUVR {sign} {abs(line.intercept):.6g} ({source})")
        for band in (line.bands or metric.bands)[1:]:
            parts.append(f"{band.name} {'from' if band.above is None else 'above'} {band.edges[0]:g}")
    if quantity.cutoff:
        parts.append(f"positive above an SUVR of {quantity.cutoff.suvr:g}")
    return "; ".join(parts) or "SUVR only"


def _pooled(pool: Pool) -> str:
    return _listed(pool.regions) + ", weighted equally" * (pool.pooling == "equal" and len(pool.regions) > 1)


def _codes(result: CaseResult) -> set[str]:
    return {finding.code for finding in result.findings}


def _values_of(code: str, results: Results) -> list[float]:
    return [each.value for result in results for each in result.findings if each.code == code and each.value]


def _range(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:g}" for value in (min(values), max(values))))


def _listed(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last
