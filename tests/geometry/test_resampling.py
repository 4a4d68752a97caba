import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from amyfp.core.grids import binned, binned_labels, binning_factors
from amyfp.core.image import Image, affine_from, centred_affine, transform
from amyfp.inference.windows import window_starts
from amyfp.networks.encoder import depth_to_space, space_to_depth
from amyfp.preprocessing.interpolation import interpolate, vote
from amyfp.preprocessing.resampling import blur, grid_points, resample, sample
from amyfp.preprocessing.views import Cut, view
from amyfp.schemas.recipes import Recipe

SEEDS = range(12)


def random_grid(rng, spacing_mm=(0.8, 3.0)):
    """Any rotation or reflection, about 90 mm across."""
    spacing = rng.uniform(*spacing_mm, 3)
    shape = tuple((90 / spacing).astype(int))
    turn = Rotation.random(rng=rng).as_matrix() * rng.choice([-1, 1], 3)
    return shape, affine_from(turn) @ centred_affine(shape, spacing)


def ramp(shape, affine, slope):
    """Linear in the world, so that interpolation and averaging must reproduce it exactly."""
    return (2 + transform(affine, np.moveaxis(np.indices(shape), 0, -1)) @ slope).astype(np.float32)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_view_shows_each_point_where_the_pose_puts_it(seed):
    rng = np.random.default_rng(seed)
    shape, affine = random_grid(rng)
    slope = rng.uniform(-0.01, 0.01, 3)
    scan = Image(ramp(shape, affine, slope), affine)
    pose = affine_from(Rotation.random(rng=rng).as_matrix(), rng.uniform(-5, 5, 3))
    target = pose @ centred_affine((8, 10, 12), 3.0)

    head = Cut.around(scan, pose, (40, 46, 52), 3.0).of_scan(scan, level=2.0)
    seen = view(head, (8, 10, 12), target, Recipe(), torch.device("cpu"))

    np.testing.assert_allclose(seen, ramp((8, 10, 12), target, slope) / 2, atol=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_resampling_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    (shape, affine), (new_shape, new_affine) = random_grid(rng, (4, 9)), random_grid(rng, (4, 9))
    volume = rng.random(shape, np.float32)
    expected = ndimage.affine_transform(
        volume, np.linalg.inv(affine) @ new_affine, output_shape=new_shape, order=1, mode="grid-constant"
    )
    tensor = torch.from_numpy(volume)[None]
    np.testing.assert_allclose(resample(tensor, affine, new_shape, new_affine)[0], expected, atol=1e-4)
    np.testing.assert_allclose(sample(tensor, affine, grid_points(new_shape, new_affine))[0], expected, atol=1e-4)


def test_blur_agrees_with_scipy_away_from_the_edges():
    volume = np.random.default_rng(0).random((40, 40, 40), np.float32)
    ours, theirs = blur(torch.from_numpy(volume)[None], (1, 2, 0))[0], ndimage.gaussian_filter(volume, (1, 2, 0))
    np.testing.assert_allclose(ours[10:-10, 10:-10], theirs[10:-10, 10:-10], atol=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_binned_labels_stay_on_the_binned_scans_grid_and_in_place(seed):
    rng = np.random.default_rng(seed)
    shape, affine = random_grid(rng, (0.8, 1.6))
    points, centre = transform(affine, np.moveaxis(np.indices(shape), 0, -1)), rng.uniform(-8, 8, 3)
    ball = Image((np.linalg.norm(points - centre, axis=-1) < 25).astype(np.int16), affine)
    factors = binning_factors(ball, 3.0)

    labels = binned_labels(ball, factors)

    assert factors.min() > 1
    assert labels.on_grid_of(binned(ball, factors))
    np.testing.assert_allclose(transform(labels.affine, np.argwhere(labels.data).mean(0)), centre, atol=0.4)


@pytest.mark.parametrize("stride", [(1, 1, 1), (2, 2, 1), (1, 2, 2), (2, 2, 2)])
def test_folding_gathers_each_cell_and_loses_nothing(stride):
    volume = torch.arange(4 * 6 * 8).reshape(1, 4, 6, 8)
    cells = space_to_depth(volume, stride)
    assert cells[0, 0, 0, 0].tolist() == volume[0, : stride[0], : stride[1], : stride[2]].flatten().tolist()
    assert torch.equal(depth_to_space(cells, stride), volume)


@pytest.mark.parametrize("seed", range(30))
def test_windows_cover_the_field_and_stay_inside_it(seed):
    rng = np.random.default_rng(seed)
    patch = rng.integers(2, 12, 3)
    field = patch + rng.integers(0, 14, 3)
    visits = np.zeros(field)
    for start in window_starts(tuple(field), tuple(patch), rng.choice([0.25, 0.5, 1.0])):
        assert (np.add(start, patch) <= field).all()
        visits[tuple(map(slice, start, start + patch))] += 1
    assert visits.min() >= 1


@pytest.mark.parametrize(("padding", "mode"), [("zeros", "grid-constant"), ("border", "nearest")])
@pytest.mark.parametrize(("interpolation", "order"), [("nearest", 0), ("linear", 1)])
def test_interpolation_agrees_with_scipy_inside_and_far_outside(interpolation, order, padding, mode):
    rng = np.random.default_rng(0)
    volume, voxels = rng.random((2, 5, 7, 4), np.float32), rng.uniform(-4, 10, (3, 70_000)).astype(np.float32)
    found = interpolate(torch.from_numpy(volume), torch.from_numpy(voxels), interpolation, padding).numpy()
    wanted = [ndimage.map_coordinates(channel, voxels, order=order, mode=mode) for channel in volume]
    assert (np.abs(found - wanted) > 1e-5).mean() < 1e-4  # a point midway between voxels may go to either


@pytest.mark.parametrize("maps", [1, 3])
def test_the_vote_is_the_label_with_the_most_interpolated_confidence(maps):
    rng, shape = np.random.default_rng(1), (maps, 5, 6, 4)
    labels, confidence = rng.integers(0, 4, shape, np.int16), rng.uniform(0.3, 1, shape).astype(np.float32)
    voxels = rng.uniform(-2, 7, (maps, 3, 2000)).astype(np.float32)
    support = [
        sum(
            ndimage.map_coordinates(own, points, order=1, mode="grid-constant", cval=value == 0)
            for own, points in zip(confidence * (labels == value), voxels, strict=True)
        )
        for value in range(4)
    ]
    assert vote(*map(torch.from_numpy, (labels, confidence, voxels))).tolist() == np.argmax(support, 0).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_large_volume_is_blurred_as_scipy_blurs_it(seed):
    rng = np.random.default_rng(seed)
    volume, sigma = rng.random((2, *rng.integers(50, 90, 3)), np.float32), rng.uniform(0.6, 3, 3)
    inner = (slice(None), *[slice(13, -13)] * 3)
    wanted = ndimage.gaussian_filter(volume, (0, *sigma))
    assert np.abs(blur(torch.from_numpy(volume), sigma).numpy() - wanted)[inner].max() < 1e-4


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_scan_of_several_slabs_is_binned_to_its_blocks_means(order):
    data = np.asarray(np.random.default_rng(0).random((163, 170, 161), np.float32), order=order)
    wanted = data[:162, :170, :160].reshape(54, 3, 85, 2, 32, 5).mean((1, 3, 5))
    assert np.allclose(binned(Image(data, np.eye(4)), np.array((3, 2, 5))).data, wanted, atol=1e-6)
