"""Judging whether all of a scan's slices are on one scale.

A scanner's blur makes anatomy change smoothly from slice to slice, and in another way at each place in the slice. A
wrong scale changes every place at once, and by one factor.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from amyfp.core.findings import Finding, doubt
from amyfp.core.grids import Box, finite
from amyfp.core.image import Array, Image
from amyfp.quality.places import effect_in_words, severity_of
from amyfp.quality.stacks import LEAST_BLOCKS, Stack

_DARKEST = 0.02
_SOFT_STEP_MM = 4.0
"""Interpolation spreads a step over about this much."""
_LEAST_STEP = 0.03
"""A sound scanner's slices differ in sensitivity by a percent or two."""
_NOISE_ALLOWANCE = 5.0
"""In interquartile ranges over the root of the number of blocks: about five standard errors of their median."""
_ANATOMY_ALLOWANCE, _SOFT_ALLOWANCE, _MIDLINE_ALLOWANCE = 0.1, 0.7, 5.0
"""In interquartile ranges. The fissure between the hemispheres is the one flat thing in a brain."""
_MIDLINE_MM = 12.0
_ROUGHNESS_ALLOWANCE = 6.0
"""In medians of all the slices' jumps: four standard deviations."""
_STEP_COST = 0.003
"""Keeps a long run of steps from standing in for anatomy."""
_CHANCE_ALLOWANCE = 3.0
"""In medians of a spectrum: two and a half standard deviations."""
_HEAD_REACH_MM = 150.0
_SHARED_SPREAD, _ONE_AXIS_ALONE, _MOST_PEAK_MM2 = 0.01, 5.0, 30.0
_TREND_SLICES, _LEAST_SLICES = 7, 12
_ADVICE = "Export or convert the scan again, so that each slice's and each bed position's own scale is applied."


def judge_slice_scales(scan: Image, stacks: Sequence[Stack], centre_mm: Array) -> Iterator[Finding]:
    if shared := _shared_statistic(scan, stacks, centre_mm):
        yield shared
        return
    for stack in stacks:
        yield from _steps(stack)


def _shared_statistic(scan: Image, stacks: Sequence[Stack], centre_mm: Array) -> Finding | None:
    box = Box.about(scan, centre_mm, _HEAD_REACH_MM)
    head = finite(box.of(scan)).data
    chosen = [np.isin(np.arange(scan.shape[each.axis]), each.numbers[each.holds_brain]) for each in stacks]
    chosen = [each[part] for each, part in zip(chosen, box.slices, strict=True)]
    if min(map(np.count_nonzero, chosen)) < _LEAST_SLICES:
        return None
    for name, combine in (("maximum", np.maximum), ("mean", np.add)):
        profiles = _profiles(head, combine)
        spreads = [_spread(profile.ravel()[own]) for profile, own in zip(profiles, chosen, strict=True)]
        axis, second, _ = np.argsort(spreads)
        # Under a ceiling, slices along every axis reach one maximum, or each has a patch of it.
        if spreads[axis] < min(_SHARED_SPREAD, spreads[second] / _ONE_AXIS_ALONE):
            within = tuple(np.delete(range(3), axis))
            patches = np.count_nonzero(head == profiles[axis], axis=within)[chosen[axis]]
            if np.quantile(patches, 0.8) * scan.spacing_mm[[*within]].prod() < _MOST_PEAK_MM2:
                cause = f"The {stacks[axis].plane} slices all have the same {name}, so each has lost its own scale."
                return doubt("slice_scales_differ", f"{cause} The SUVR may be far out.", _ADVICE)
    return None


def _spread(values: Array) -> float:
    """The range of the middle three fifths, as a share of its top. The whole range breaks ties."""
    low, high = np.sort(values)[[len(values) // 5, -1 - len(values) // 5]]
    return float((high - low + np.ptp(values) / 1000) / high) if high > 0 else np.inf


def _profiles(head: Array, combine: np.ufunc) -> list[Array]:
    """One value for each slice along each axis, in two passes over the voxels rather than three."""
    flat = combine.reduce(head, 2, keepdims=True)
    return [combine.reduce(each, axes, keepdims=True) for each, axes in ((flat, 1), (flat, 0), (head, (0, 1)))]


def _steps(stack: Stack) -> Iterator[Finding]:
    changes = np.diff(np.log(np.where(stack.brain, stack.blocks.clip(_DARKEST), np.nan)), axis=0)
    ratios = _median_and_spread(changes)[0]
    known = np.flatnonzero(np.isfinite(ratios))
    if len(known) < _LEAST_SLICES:
        return
    ratios = np.interp(np.arange(len(ratios)), known, ratios[known])
    off_trend = ratios - ndimage.median_filter(ratios, _TREND_SLICES, mode="nearest")
    stepped = np.zeros(len(ratios), bool)
    for gap in (1, max(2, round(_SOFT_STEP_MM / stack.spacing_mm))):
        sizes, limits = _jumps(stack, changes, gap)
        roughness, usual_limit = _median_and_spread(np.stack([np.abs(sizes), limits]), _LEAST_SLICES)[0]
        if roughness > usual_limit:
            yield _uneven(stack, ratios)
            return
        # Resampling by nearest neighbour skips a slice here and there, which doubles the change.
        slopes = np.minimum(np.abs(ratios[: -gap - 1]), np.abs(ratios[gap + 1 :]))
        beyond = np.abs(sizes) > np.maximum(limits + slopes, _ROUGHNESS_ALLOWANCE * roughness)
        # A step also makes the changes beside it look wrong, but those follow the trend.
        for start in np.flatnonzero(beyond):
            across = slice(start + 1, start + 1 + gap)
            parts = off_trend[across] / sizes[start]
            stepped[across] |= (parts > 0.4 / gap) & (parts.sum() > 0.5)
    if stepped.any():
        yield _stepped(stack, ratios, stepped)


def _median_and_spread(rows: Array, least: int = LEAST_BLOCKS) -> tuple[Array, Array, Array]:
    """The median, interquartile range and number of each row's finite values. `nanquantile` would loop over rows."""
    counts = np.count_nonzero(np.isfinite(rows), axis=1)
    low, median, high = np.take_along_axis(np.sort(rows), counts[:, None] * (1, 2, 3) // 4, 1).T
    return np.where(counts >= least, median, np.nan), high - low, counts.clip(1)


def _jumps(stack: Stack, changes: Array, gap: int) -> tuple[Array, Array]:
    """How far each change over `gap` slices is from those before and after it, and what noise and anatomy allow.

    The first begins at the second slice. They are NaN where too little of the brain is seen.
    """
    count = len(changes) - gap - 1
    before, *across, after = (changes[start : start + count] for start in range(gap + 2))
    sizes, spread, blocks = _median_and_spread(sum(across) - (before + after) * (gap / 2))
    at_midline = (stack.plane == "sagittal") & (np.abs(stack.heights_mm[1 + gap // 2 :][:count]) < _MIDLINE_MM)
    anatomy = np.where(at_midline, _MIDLINE_ALLOWANCE, _ANATOMY_ALLOWANCE if gap == 1 else _SOFT_ALLOWANCE)
    limits = _LEAST_STEP + spread * (anatomy + _NOISE_ALLOWANCE / np.sqrt(blocks))
    return sizes, np.where(np.isnan(sizes), np.nan, limits)


def _log_scales(ratios: Array, stepped: Array) -> Array:
    """Each slice's scale, by least squares: the brightness that remains should bend as little as anatomy does, and
    the scale should stay level but for the steps."""
    brightness, same = np.append(0, ratios.cumsum()), np.eye(len(ratios) + 1)
    bends = np.diff(same, 4, axis=0) / 2  # So anatomy is what takes more than five slices to rise and fall.
    steps = np.tril(np.ones_like(same))[:, 1:][:, stepped]
    unexplained = same - steps @ np.linalg.solve(steps.T @ steps + _STEP_COST * np.eye(stepped.sum()), steps.T)
    return np.asarray(np.linalg.solve(bends.T @ bends + unexplained, bends.T @ bends @ brightness))


def _effect(stack: Stack, log_scales: Array) -> float:
    target, reference = stack.shares @ np.exp(log_scales)
    return float(target / reference - 1) if target and reference else 0.0


def _stepped(stack: Stack, ratios: Array, stepped: Array) -> Finding:
    scales = _log_scales(ratios, stepped)
    steps, effect = np.diff(scales) * stepped, _effect(stack, scales)
    at = int(np.abs(steps).argmax())
    # A step that interpolation has spread goes on in its neighbours.
    near = steps[max(at - 1, 0) : at + 2]
    step = np.expm1(near[near * steps[at] > 0].sum())
    cause = (
        f"Uptake {'rises' if step > 0 else 'falls'} by {abs(step):.0%} all at once at {stack.place(at + 1)}, "
        f"as when a bed position or some slices are on another scale. {effect_in_words(effect)}"
    )
    return Finding("slice_scales_differ", severity_of(effect), cause, _ADVICE, effect, stack.place_mm(at + 1))


def _uneven(stack: Stack, ratios: Array) -> Finding:
    scales = _log_scales(ratios, np.zeros(len(ratios), bool))[stack.holds_brain]
    # A regular pattern averages out, and is one peak in the spectrum. Chance errors fill it, and are as strong in its
    # slow part, which looks like anatomy and moves the SUVR.
    window = np.hanning(len(scales))
    spectrum = np.abs(np.fft.rfft(scales * window))[len(scales) // 5 :] / np.linalg.norm(window)
    effect = float(_CHANCE_ALLOWANCE * np.median(spectrum) * np.linalg.norm(stack.shares[0] - stack.shares[1]))
    cause = (
        f"The {stack.plane} slices' scales differ by about {scales.std():.0%} from one to the next, "
        f"which may move the SUVR by up to {effect:.0%}."
    )
    return Finding("slice_scales_differ", severity_of(effect), cause, _ADVICE, effect)
