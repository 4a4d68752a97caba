"""docs/tutorial.md, made small: its simulated dataset, and training with coarse voxels and a few dozen steps."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from amyfp.atlas.labels import LabelScheme
from amyfp.cli import plan_and_preprocess, predict, train
from amyfp.io.images import read_labels
from amyfp.models.folder import open_model
from amyfp.quantification.overlap import dice_by_region
from amyfp.workflows.simulate import simulate
from tests.support.roots import use_roots
from tests.support.simulated import scans_of

PUBLISHED = {
    "pib": lambda suvr: 100 * (suvr - 1.009) / 1.067,
    "florbetapir": lambda suvr: 175.4 * suvr - 182.3,
    "florbetaben": lambda suvr: 153.4 * suvr - 154.9,
    "flutemetamol": lambda suvr: 121.42 * suvr - 121.16,
    "nav4694": lambda suvr: 100 * (suvr - 1.028) / 1.174,
}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_roots(patch, tmp_path_factory.mktemp("simulated"))
        return simulate(1, 15, test_count=4, seed=58)  # With this seed, both parts span the scale.


def test_the_true_centiloid_is_the_published_equation_on_the_true_vois(simulated):
    errors = {}
    for row, image, _, vois in scans_of(simulated):
        errors[row.case, row.tracer] = (
            PUBLISHED[row.tracer](image[vois == 1].mean() / image[vois == 2].mean()) - row.centiloid
        )
    assert {tracer for _, tracer in errors} == set(PUBLISHED)
    assert np.abs(list(errors.values())).mean() < 1.5  # noise, which the truth is free of


def test_uptake_is_as_in_published_group_means(simulated):
    ratios = []
    for _, image, labels, vois in scans_of(simulated):
        deep_white = ndimage.binary_erosion(np.isin(labels, (2, 41)), iterations=3)
        masks = (np.isin(labels, (8, 47)), deep_white, ndimage.binary_erosion(labels == 16, iterations=2))
        ratios.append([image[mask].mean() / image[vois == 2].mean() for mask in masks])
    low, high = np.min(ratios, axis=0), np.max(ratios, axis=0)
    cerebellar_grey_white_and_pons = np.array([0.82, 1.8, 1.5])
    assert ((low < cerebellar_grey_white_and_pons) & (cerebellar_grey_white_and_pons < high)).all()


def test_both_networks_learn_from_a_simulated_dataset(simulated, roots, monkeypatch):
    monkeypatch.setenv("amyfp_raw", str(simulated.parent))
    coarse = ["-overwrite_target_spacing", "7.5", "7.5", "7.5", "--field_mm", "150", "180", "150"]
    assert plan_and_preprocess.main(["-d", "1", *coarse]) == 0
    model = roots / "amyfp_results/Dataset001_Simulated"
    assert train.main(["1", "unet", "--steps", "70"]) == 0
    assert train.main(["1", "regressor", "--steps", "120", "-pretrained_weights", str(model)]) == 0

    assert predict.main(["-i", str(simulated / "imagesTs"), "-o", str(roots / "out"), "-d", "1"]) == 0

    results = pd.read_csv(roots / "out/results.csv", index_col="case")
    truth = pd.read_csv(simulated / "cases.csv", index_col="case").centiloid
    guessing = (truth[results.index] - truth.drop(results.index).median()).abs().mean()
    for column in ("centiloid", "centiloid_regressor"):
        assert (results[column] - truth).abs().mean() < 0.65 * guessing, column

    scheme = LabelScheme.of(open_model(model).unet[0].description.dataset)
    maps = [read_labels(folder / "test0001.nii.gz").data for folder in (roots / "out", simulated / "labelsTs")]
    dice = dice_by_region(*maps, scheme.regions, scheme.ignore)
    assert np.mean([dice["cerebral_white_matter"], dice["cerebellar_grey_matter"]]) > 0.5
    assert (maps[0] == 2).sum() == pytest.approx((maps[0] == 41).sum(), rel=0.4)
