"""The further outputs: masks, the place in MNI space, the resolution and faults."""

import math

import numpy as np
import pytest
import torch

from amyfp.atlas.spaces import FRAME, MNI
from amyfp.core.grids import resampled
from amyfp.core.image import Image, affine_from, centred_affine, transform
from amyfp.datasets.preprocessed import PreprocessedDataset
from amyfp.faults.catalogue import FAULTS
from amyfp.faults.harmless import kept_by_a_mask, outside_activity
from amyfp.faults.scene import Scene
from amyfp.faults.tomography import _with_map_error
from amyfp.inference.placement import Placement
from amyfp.inference.segmenter import Segmenter
from amyfp.inference.settings import choose_settings
from amyfp.io.images import write_image
from amyfp.io.json_files import read_json
from amyfp.io.tables.cases import CaseRow, write_cases
from amyfp.preprocessing.resampling import grid_points
from amyfp.schemas.evidence import CAUSES
from amyfp.schemas.plans import Plans
from amyfp.training.setup import describe_network, make_task
from amyfp.workflows.plan_and_preprocess import plan_and_preprocess
from amyfp.workflows.train import train
from tests.support.roots import use_roots
from tests.support.toy import AFFINE, SHAPE, plan_thin_networks, toy_case, write_toy_dataset

POINTS = transform(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))
TO_FRAME = affine_from(1.2 * np.eye(3), (0, 5, 0))


@pytest.fixture(scope="module")
def toy_roots(tmp_path_factory):
    """The two balls are the VOIs, and the masks are the bright ball and both."""
    with pytest.MonkeyPatch.context() as patch:
        roots = use_roots(patch, tmp_path_factory.mktemp("heads"))
        folder = write_toy_dataset(roots, left_right_pairs={}, mask_names=["one", "both"])
        for number in range(5):
            labels, name = toy_case(number)[1], f"toy{number}.nii.gz"
            write_image(folder / "voisTr" / name, labels)
            write_image(folder / "masksTr" / name, labels.with_data(np.array([0, 3, 2], np.int16)[labels.data]))
            write_image(folder / "mniTr" / name, Image(transform(FRAME.to(MNI) @ TO_FRAME, POINTS), AFFINE))
        write_cases(folder / "cases.csv", [CaseRow(f"toy{n}", resolution_mm=9) for n in range(5)])
        plan_thin_networks(roots)
        yield roots


def drawn_samples(roots, **settings):
    dataset = PreprocessedDataset(roots / "amyfp_preprocessed/Dataset002_Toy")
    plans = read_json(dataset.plans_path("amyfpPlans"), Plans)
    plan = plans.unet.model_copy(update={"recipe": plans.unet.recipe.changed(**settings)})
    described = describe_network(
        dataset, plans.model_copy(update={"unet": plan}), "unet", dataset.fingerprint.cases, 0, None
    )
    task = make_task(described, dataset, dataset.arrays("amyfpPlans", plans))
    return plan, [task.sample("toy3", np.random.default_rng(seed), augment=True) for seed in range(40)]


@pytest.fixture(scope="module")
def samples(toy_roots):
    return drawn_samples(toy_roots)


def test_the_place_follows_the_image_through_any_pose_and_its_mirror(samples):
    plan, drawn = samples
    centre_mm = transform(TO_FRAME, POINTS[toy_case(3)[1].data == 1].mean(0))
    found = []
    for sample in drawn:
        places_mm = grid_points(plan.field_size, plan.field_affine) + sample["shift_mm"]
        found.append(places_mm[sample["classes"][..., 0] == 1].mean(0).numpy())
    # The bright ball lies on the left, and in a mirror image on the right.
    assert {bool(place[0] > 0) for place in found} == {True, False}
    np.testing.assert_allclose(np.abs(found), np.tile(np.abs(centre_mm), (len(found), 1)), atol=2.5)


def test_masks_may_overlap(samples):
    for sample in samples[1]:
        assert ((sample["masks"] == 3) == (sample["classes"] == 1)).all()


def test_only_a_spoilt_sample_has_a_gain_and_its_effect_is_that_on_the_vois(toy_roots):
    _, drawn = drawn_samples(toy_roots, faults=["slice_scale", "shading"], augmentations=["pose"])
    spoilt = [sample for sample in drawn if sample["cause"] > 0]
    assert {CAUSES[sample["cause"] - 1] for sample in spoilt} == {"slice_scale", "shading"}
    assert sum(not sample["gain"].any() and sample["effect"] == 0 for sample in drawn) > 6
    gains = [[1 + float(sample["gain"][sample["vois"][..., 0] == voi].mean()) for voi in (1, 2)] for sample in spoilt]
    implied = [math.log(target / reference) for target, reference in gains]
    assert np.corrcoef(implied, [sample["effect"] for sample in spoilt])[0, 1] > 0.9


def test_blur_adds_to_the_true_resolution(samples):
    fwhm_mm = np.array([float(sample["fwhm_mm"]) for sample in samples[1]])
    assert np.nanmedian(fwhm_mm) == pytest.approx(math.hypot(9, 2.355 * 4 / 6**0.5), rel=0.05)
    assert np.nanmax(fwhm_mm) > 12


def test_every_head_is_learnt_stored_and_given_back_by_prediction(toy_roots, monkeypatch):
    use_roots(monkeypatch, toy_roots)
    fold = train(2, "unet", steps=50)
    scan, truth = toy_case(99)
    found = Segmenter([fold], choose_settings("cpu")).segment(Placement.by_intensity(scan), with_masks=True)
    assert found.fields.keys() == {"mni", "resolution"}
    assert math.exp(found.fields["resolution"].item()) == pytest.approx(10, abs=2)
    labels = resampled(truth, Image(found.image, found.affine)).data
    one, both = ([logits[labels == value].mean() for value in range(3)] for logits in found.mask_logits.values())
    assert one[1] > max(one[0], one[2]) + 2
    assert min(both[1:]) > both[0]
    # The frame is 1.2 times as large, which a mirror image whose x was not negated would cancel.
    shift_mm = found.fields["mni"][0]
    assert shift_mm[-6:-2].mean() - shift_mm[2:6].mean() > 0.7


def test_the_check_is_planned_trained_and_gives_a_gain_and_a_cause(toy_roots, monkeypatch):
    use_roots(monkeypatch, toy_roots)
    plan_and_preprocess(2, planner="check", plans_name="check", device="cpu")
    fold = train(2, "unet", steps=1, plans_name="check")
    found = Segmenter([fold], choose_settings("cpu")).segment(Placement.by_intensity(toy_case(99)[0]))
    assert (found.labels, found.voi_logits, fold.validation.cases) == (None, None, ())
    assert (found.fields["gain"].shape, found.fields["cause"].shape) == ((1, 22, 26, 24), (1 + len(CAUSES),))


def ball_scene():
    size_mm = np.array([160.0, 160, 160])
    fine, coarse = (grid_points((n,) * 3, centred_affine((n,) * 3, 160 / n)) for n in (40, 20))
    brain = (coarse.norm(dim=-1) < 60).float()
    image = (fine.norm(dim=-1) < 72) * (1 + 0.4 * torch.sin(fine[..., 0] / 9) * torch.sin(fine[..., 2] / 11))
    return Scene(image, size_mm, brain, brain * (coarse[..., 2] < -25), np.array([0, 0, 1.0]))


@pytest.mark.parametrize("fault", [fault for faults in FAULTS.values() for fault in faults], ids=lambda f: f.__name__)
def test_a_fault_changes_a_scan_by_its_seed_alone_and_leaves_the_sound_one(fault):
    scene = ball_scene()
    first, again, *others = (fault(np.random.default_rng(seed), scene) for seed in (0, 0, 1, 2))
    assert torch.equal(first, again)
    assert torch.equal(scene.image, ball_scene().image)
    assert all(image.isfinite().all() for image in (first, *others))
    assert max((image / image.mean() - scene.image / scene.image.mean()).abs().max() for image in others) > 0.1


def test_without_attenuation_correction_the_middle_keeps_what_passes_through_the_head():
    scene = ball_scene()
    water = 0.0096 * (scene.points_mm.norm(dim=-1) < 72)
    images = [_with_map_error(np.random.default_rng(seed), scene, -water) for seed in range(6)]
    kept = [float(image[18:22, 18:22, 18:22].mean() / scene.image[18:22, 18:22, 18:22].mean()) for image in images]
    assert max(kept) == pytest.approx(math.exp(-0.0096 * 144), rel=0.08)
    assert min(kept) < max(kept)  # Back-projection empties the middle further.


@pytest.mark.parametrize("seed", range(8))
def test_what_is_harmless_spares_the_brain(seed):
    scene, rng = ball_scene(), np.random.default_rng(seed)
    within = grid_points(scene.image.shape, scene.affine).norm(dim=-1) < 54
    assert (kept_by_a_mask(rng, scene)[within] == 1).all()
    assert torch.equal(outside_activity(rng, scene)[within], scene.image[within])
