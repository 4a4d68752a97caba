import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from amyfp.atlas.spaces import FRAME, ICBM_2009, MNI, MNI_AFFINE, MNI_SHAPE
from amyfp.atlas.warp import Warp
from amyfp.core.grids import Box, values_at
from amyfp.core.image import Image, affine_from, centred_affine, transform
from amyfp.io.images import read_image
from amyfp.preprocessing.resampling import grid_points
from tests.support.roots import SHARED, needs_shared

SHAPE = (24, 28, 22)
GRID = centred_affine(SHAPE, 7.0)


def drawn(seed):
    """A pose, and a bent and stretched way that undoes it."""
    rng = np.random.default_rng(seed)
    pose = affine_from(Rotation.from_rotvec(rng.normal(0, 0.3, 3)).as_matrix(), rng.normal(0, 10, 3))
    stretch, phase = rng.uniform(0.9, 1.2, 3), rng.uniform(0, 6, 3)

    def way(points, bend_mm=4):
        upright = transform(np.linalg.inv(pose), points.numpy())
        return torch.from_numpy(stretch * upright + bend_mm * np.sin(upright[..., ::-1] / 30 + phase)).float()

    return pose, way


@pytest.mark.parametrize("seed", range(5))
def test_a_warp_follows_the_places_that_it_was_made_through_and_leads_back(seed):
    _, way = drawn(seed)
    warp = Warp.through(way(grid_points(SHAPE, GRID)).movedim(-1, 0), GRID).then(FRAME.to(MNI))
    points = grid_points((9, 9, 9), centred_affine((9, 9, 9), 13.0))
    places = warp.forward(points)
    np.testing.assert_allclose(places, transform(FRAME.to(MNI), way(points).numpy()), atol=0.15)
    np.testing.assert_allclose(warp.backward(places, steps=8), points, atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_a_warps_pose_is_the_rigid_part_of_the_way_back(seed):
    pose, way = drawn(seed)
    warp = Warp.through(way(grid_points(SHAPE, GRID), bend_mm=0).movedim(-1, 0), GRID)
    np.testing.assert_allclose(warp.pose, pose, atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_a_box_over_another_grid_holds_all_of_a_mask(seed):
    pose, _ = drawn(seed)
    mask = np.zeros(SHAPE, bool)
    mask[tuple(np.random.default_rng(seed).integers(6, 17, (3, 4)))] = True
    other = Image(np.ones((70, 70, 70), np.float32), pose @ centred_affine((70, 70, 70), 4.0))
    part = Box.over(other, Box.around(mask, 1).corners_mm(GRID)).of(other)
    assert part.data.size < other.data.size / 2
    assert np.isfinite(values_at(part, transform(GRID, np.argwhere(mask)))).all()


@needs_shared
def test_the_standard_vois_lie_on_the_mni_grid_and_are_more_symmetric_in_the_templates_space():
    vois = [read_image(path) for path in sorted((SHARED / "mni").glob("voi_*"))]
    assert all(voi.on_grid_of(Image(np.empty(MNI_SHAPE), MNI_AFFINE)) for voi in vois)
    points = grid_points((49, 61, 49), affine_from(3 * np.eye(3), (-72, -108, -62))).numpy()

    def asymmetry(affine):
        masks = np.stack([values_at(voi, transform(affine, points), 0) for voi in vois])
        return np.square(masks - masks[:, ::-1]).sum()

    to_mni = ICBM_2009.to(MNI)
    mirror = np.diag([-1.0, 1, 1, 1])
    assert asymmetry(to_mni) < 0.95 * asymmetry((to_mni + mirror @ to_mni @ mirror) / 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_warp_over_a_fine_grid_gives_each_voxels_place(seed):
    pose, way = drawn(seed)
    warp, shape = Warp.through(way(grid_points(SHAPE, GRID)).movedim(-1, 0), GRID), (41, 30, 17)
    affine = pose @ centred_affine(shape, (1.5, 2, 4.25))
    np.testing.assert_allclose(warp.over(shape, affine), way(grid_points(shape, affine)), atol=0.15)
