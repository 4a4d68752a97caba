"""Faults of single slices and of stored values are named, placed and sized, and what is merely odd passes."""

import re

import numpy as np
import pytest
from nibabel.orientations import apply_orientation, inv_ornt_aff
from scipy import ndimage
from scipy.spatial.transform import Rotation

from amyfp.core.grids import binned, resampled
from amyfp.core.image import Image, affine_from
from amyfp.preprocessing.head import head_level, overview
from amyfp.quality.intensities import judge_intensities
from amyfp.quality.own_grid import judge_own_grid
from tests.support.heads import AFFINE, SHAPE, pib_scan, true_maps

SLICES = np.arange(SHAPE[2])


@pytest.fixture(scope="module")
def data():
    return pib_scan().data


def judged(scan, labels_affine=AFFINE):
    """By code. An array lies on the usual grid."""
    scan = scan if isinstance(scan, Image) else Image(scan.astype(np.float32), AFFINE)
    labels, vois = true_maps()
    coarse, centre_mm = overview(scan), np.zeros(3)
    level = head_level(coarse, centre_mm)
    findings = judge_own_grid(scan, Image(labels, labels_affine), np.stack([vois == 1, vois == 2]), level)
    return {finding.code: finding for finding in findings + judge_intensities(scan, coarse, centre_mm, level)}


def severities(scan):
    return {code: finding.severity for code, finding in judged(scan).items()}


def suvr(values):
    return values[true_maps()[1] == 1].mean() / values[true_maps()[1] == 2].mean()


def brain():
    return true_maps()[0] > 0


def between(first, stop):
    return np.isin(SLICES, range(first, stop))


def reordered(data, first, slices):
    order = SLICES.copy()
    order[first : first + len(slices)] = slices
    return data[:, :, order]


def by_nearest(data, step):
    picked = np.rint(np.arange(0, SHAPE[2] - 1, step)).astype(int)
    return Image(data[:, :, picked], AFFINE @ np.diag([1, 1, step, 1]))


def oblique(data):
    turn = affine_from(Rotation.from_euler("xy", (4, 2), degrees=True).as_matrix())
    whole = resampled(Image(np.rint(1000 * data).astype(int), AFFINE), Image(data, turn @ AFFINE))
    return whole.with_data(whole.data.astype(np.float32))


def with_own_slopes(data):
    slopes = data.max((0, 1)).clip(1e-3) / 255
    return np.rint(data / slopes) * slopes


def with_noisy_ends(data):
    noise = np.random.default_rng(1).lognormal(0, 0.8 * np.isin(SLICES, (14, 61)), SHAPE)
    return Image((data * noise).astype(np.float32), AFFINE).cropped((0, 0, 14), (*SHAPE[:2], 62))


def equalised(data):
    ranked = np.sort(data[brain()])
    return np.searchsorted(ranked, data) * brain()


SOUND = {
    "as it is": lambda data: data,
    "back-projected": lambda data: data + np.random.default_rng(1).normal(0, 0.4, SHAPE),
    "smooth and symmetric": lambda data: ndimage.gaussian_filter(data + data[::-1], 1),
    "thick slices": lambda data: binned(Image(data, AFFINE), np.array([1, 1, 3])),
    "noisy ends": with_noisy_ends,
    "every slice repeated": lambda data: by_nearest(data, 0.5),
    "some slices repeated": lambda data: by_nearest(data, 0.9),
    "some slices skipped": lambda data: by_nearest(data, 1.1),
    "oblique, by nearest neighbour": oblique,
    "cropped through both temples": lambda data: Image(data + data[::-1], AFFINE).cropped((20, 0, 0), (68, 100, 76)),
    "top blanked": lambda data: data * (SLICES < 58),
    "skull-stripped": lambda data: data * brain(),
    "NaN around the brain": lambda data: np.where(brain(), data, np.nan),
    "8 bits": lambda data: np.rint(255 * data / data.max()),
    "whole numbers with a slope for each slice": with_own_slopes,
    "sensitivity that varies a little": lambda data: data * np.random.default_rng(1).normal(1, 0.01, SHAPE[2]),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_scan_has_no_finding(data, name):
    assert not judged(SOUND[name](data))


@pytest.mark.parametrize(
    ("first", "stop", "factor"), [(30, 76, 1.15), (30, 76, 0.6), (42, 76, 1.3), (20, 26, 0.7), (40, 46, 1.5)]
)
def test_a_step_is_placed_and_its_effect_on_the_suvr_is_told(data, first, stop, factor):
    spoilt = data * np.where(between(first, stop), factor, 1)
    (finding,) = judged(spoilt).values()
    assert (finding.code, finding.severity) == ("slice_scales_differ", "review")
    assert finding.value == pytest.approx(suvr(spoilt) / suvr(data) - 1, rel=0.25)
    assert int(re.search(r"axial slice (\d+)", finding.cause)[1]) in (first + 1, stop + 1)
    assert ("too high" if suvr(spoilt) > suvr(data) else "too low") in finding.cause


def test_a_step_is_found_whichever_way_the_axes_are_stored(data):
    orientation = [[1, 1], [2, -1], [0, -1]]
    stored = apply_orientation(data * np.where(SLICES < 30, 1, 1.25).astype(np.float32), orientation)
    finding = judged(Image(stored, AFFINE @ inv_ornt_aff(orientation, SHAPE)))["slice_scales_differ"]
    assert finding.place_mm == pytest.approx((0, 0, -21.25), abs=5)
    size = re.search(r"falls by (\d+)% all at once at axial slice 47 \(\d+ mm below", finding.cause)
    assert int(size[1]) == pytest.approx(20, abs=2)


def torn(data):
    return np.where(SLICES < 34, data, np.roll(data, 6, 1))


def wrapped(data, span):
    top = np.quantile(data[brain()], 0.9)
    return np.where(data > top, data - span * top, data)


SPOILT = [
    ("slice_scales_differ", lambda data: ndimage.uniform_filter1d(data * np.where(SLICES < 36, 1, 1.4), 2)),
    ("slice_scales_differ", lambda data: data * np.where(np.arange(SHAPE[1]) < 40, 1, 1.3)[:, None]),
    ("slice_scales_differ", lambda data: data * np.random.default_rng(1).lognormal(0, 0.15, SHAPE[2])),
    ("slice_scales_differ", lambda data: np.rint(32767 * data / data.max((0, 1)).clip(1e-3))),
    ("slice_scales_differ", lambda data: data / data.mean((0, 2), keepdims=True).clip(1e-3)),
    ("slices_empty", lambda data: data * ~between(20, 24)),
    ("slices_empty", lambda data: np.where(between(36, 44), np.nan, data)),
    ("slices_repeated", lambda data: reordered(data, 20, [20] * 6)),
    ("slices_out_of_order", lambda data: reordered(data, 20, range(31, 19, -1))),
    ("slices_out_of_order", lambda data: reordered(data, 24, [*range(32, 40), *range(24, 32)])),
    ("slices_out_of_order", lambda data: data[:, :, SLICES.reshape(2, -1).T.ravel()]),
    ("slices_out_of_order", torn),
    ("intensities_coarse", lambda data: np.floor(4 * data)),
    ("intensities_wrapped", lambda data: wrapped(data, 1)),
    ("intensities_wrapped", lambda data: wrapped(data, 2)),
    ("intensities_thresholded", lambda data: data * (data > np.quantile(data[brain()], 0.25))),
    ("intensities_flattened", equalised),
    ("intensities_shifted", lambda data: (data + 0.5) * ndimage.maximum_filter(data > 0.1, 9)),
]


@pytest.mark.parametrize(("code", "spoil"), SPOILT)
def test_a_spoilt_scan_is_reviewed_for_its_cause(data, code, spoil):
    assert severities(spoil(data)).get(code) == "review"


@pytest.mark.parametrize(
    ("code", "spoil"),
    [
        ("slice_scales_differ", lambda data: data * np.where(SLICES % 2, 1.2, 1)),
        ("slice_scales_differ", lambda data: data * np.where(SLICES == 44, 1.2, 1)),
        ("slice_scales_differ", lambda data: data * np.where(np.arange(SHAPE[0]) < 22, 1.2, 1)[:, None, None]),
        ("slices_empty", lambda data: data * (SLICES != 44)),
    ],
)
def test_a_fault_that_cannot_move_the_suvr_is_a_note(data, code, spoil):
    assert severities(spoil(data)) == {code: "note"}


def test_a_fault_is_not_also_blamed_on_another_cause(data):
    assert set(judged(reordered(data, 16, range(39, 15, -1)))) == {"slices_out_of_order"}
    assert "intensities_shifted" not in judged(np.floor(4 * data))


def test_one_stray_slice_does_not_cast_doubt_on_all_that_lie_beyond_it(data):
    assert judged(reordered(data, 40, [46]))["slices_out_of_order"].severity == "note"


def test_a_brain_that_wraps_round_the_edge_is_told_from_one_that_is_cut_off(data):
    lowered = AFFINE @ affine_from(np.eye(3), (0, 0, -22))
    rolled = np.roll(data, -22, 2)
    assert "volume_wrapped" in judged(rolled, lowered)
    assert not judged(rolled * (SLICES < 54), lowered)


@pytest.mark.parametrize("slices", [1, 2, 3, 5])
def test_a_sliver_of_a_brain_is_left_to_the_check_of_coverage(data, slices):
    labels, vois = true_maps()
    sliver = Image(data, AFFINE).cropped((0, 0, 40), (*SHAPE[:2], 40 + slices))
    assert not judge_own_grid(sliver, Image(labels, AFFINE), np.stack([vois == 1, vois == 2]), 1.0)


@pytest.mark.parametrize(
    ("window", "severity"),
    [
        (lambda data: data.clip(max=np.quantile(data, 0.9985)), "note"),
        (lambda data: data.clip(max=np.quantile(data, 0.99)), "review"),
        (lambda data: np.tanh(2 * data / np.quantile(data, 0.9985)), "review"),
    ],
)
def test_a_window_of_8_bits_is_a_note_only_if_it_leaves_the_suvr_as_it_was(data, window, severity):
    stored = np.rint(255 * window(data) / window(data).max())
    assert severities(stored)["intensities_clipped"] == severity
    assert severity == "review" or suvr(stored) == pytest.approx(suvr(data), rel=0.002)


def test_an_even_torso_in_air_that_reads_zero_is_not_taken_for_shifted_air():
    head, slices = pib_scan().data, 240
    below = np.zeros((*head.shape[:2], slices))
    below[4:-4, 10:-10, :-30] = 0.4 * head[head > head.mean()].mean()
    data = np.concatenate([below, head * ndimage.maximum_filter(head > head.mean(), 5)], 2).astype(np.float32)
    assert "intensities_shifted" not in judged(Image(data, AFFINE @ affine_from(np.eye(3), (0, 0, -slices))))
