"""What the planner makes of a dataset's contrast and noise."""

import numpy as np
import pytest
import torch

from amyfp.core.image import Image, centred_affine, transform
from amyfp.datasets.preprocessed import PreprocessedDataset
from amyfp.inference.placement import Placement
from amyfp.io.images import write_image
from amyfp.schemas.recipes import Recipe
from amyfp.training.setup import describe_network, make_task
from amyfp.workflows.plan_and_preprocess import plan_and_preprocess

SHAPE = (36, 36, 36)
AFFINE = centred_affine(SHAPE, 4.0)
CPU = torch.device("cpu")


def head(seed, deposit, noise):
    """A ball of tissue at 1000 units. A deposit in it fills an eighth of the head's middle."""
    radius_mm = np.linalg.norm(transform(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1)), axis=-1)
    uptake = np.where(radius_mm < 30, deposit, 1) + np.random.default_rng(seed).normal(0, noise, SHAPE)
    return Image(np.float32(1000 * uptake * (radius_mm < 70)), AFFINE)


def planned(roots, number, deposit=1.5, noise=0.05):
    folder = roots / f"amyfp_raw/Dataset00{number}_Balls"
    for seed in range(2):
        write_image(folder / f"imagesTr/ball{seed}_0000.nii.gz", head(seed, deposit, noise))
    (folder / "dataset.json").write_text("{}")
    (folder / "cases.csv").write_text("case,tracer,centiloid\nball0,pib,0\nball1,pib,50\n")
    return plan_and_preprocess(number, device="cpu")


def test_higher_contrast_gets_a_level_below_the_deposits_and_a_range_that_holds_them(roots):
    usual, vivid = planned(roots, 1), planned(roots, 2, deposit=12)
    assert (usual.unet.recipe.level_percentile, usual.unet.recipe.input_range) == (95, Recipe().input_range)
    assert vivid.unet.recipe.level_percentile == 75
    assert 12 < vivid.unet.recipe.input_range[1] < 17
    assert vivid.regressor.recipe == vivid.unet.recipe
    assert vivid.unet.reasons["input_range"] != usual.unet.reasons["input_range"]


def test_noisier_scans_get_stronger_noise_and_blur_and_the_same_level(roots):
    quiet, noisy = (planned(roots, number, noise=noise).unet.recipe for number, noise in ((1, 0.05), (2, 0.25)))
    assert (quiet.noise_sd[1], noisy.noise_sd[1]) == pytest.approx((0.05, Recipe().noise_sd[1]), rel=0.25)
    assert quiet.blur_sigma_mm[1] < Recipe().blur_sigma_mm[1] < noisy.blur_sigma_mm[1]
    assert quiet.changed(noise_sd=noisy.noise_sd, blur_sigma_mm=noisy.blur_sigma_mm) == noisy


@pytest.mark.parametrize(("percentile", "tissue"), [(95, 1 / (1 + 11 / 8)), (75, 1), (50, 1)])
def test_training_and_prediction_divide_by_the_same_level(roots, percentile, tissue):
    plans = planned(roots, 1, deposit=12)
    plan = plans.regressor.with_recipe(plans.regressor.recipe.changed(level_percentile=percentile))
    plans = plans.model_copy(update={"regressor": plan})
    dataset = PreprocessedDataset(roots / "amyfp_preprocessed/Dataset001_Balls")
    described = describe_network(dataset, plans, "regressor", dataset.fingerprint.cases, 0, None)
    task = make_task(described, dataset, dataset.arrays("amyfpPlans", plans))

    trained_on = task.sample("ball0", np.random.default_rng(0), augment=False)["image"]
    predicted_on = Placement.by_intensity(head(0, 12, 0.05)).view(plan, CPU)

    torch.testing.assert_close(trained_on, predicted_on, rtol=0.005, atol=0.005)
    assert float(predicted_on[predicted_on > 0.2].median()) == pytest.approx(tissue, rel=0.08)
