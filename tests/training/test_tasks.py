import math

import numpy as np
import pytest
import torch

from amyfp.atlas.labels import UNKNOWN
from amyfp.datasets.preprocessed import PreprocessedDataset
from amyfp.models.folder import open_model
from amyfp.models.weights import load_network, transfer_weights
from amyfp.networks.build import build_network
from amyfp.networks.devices import mixed_precision
from amyfp.networks.encoder import convolution
from amyfp.schemas.plans import Outputs
from amyfp.training import losses
from amyfp.training.optimiser import Muon
from amyfp.training.regression import RegressionTask
from amyfp.training.setup import describe_network, make_task
from amyfp.training.trainer import Trainer
from amyfp.workflows.plan_and_preprocess import plan_and_preprocess
from tests.support.toy import write_toy_dataset

CPU = torch.device("cpu")


def toy_samples(roots, network, count=24, **description):
    write_toy_dataset(roots, centiloids=True, **description)
    plans = plan_and_preprocess(2)
    dataset = PreprocessedDataset(roots / "amyfp_preprocessed/Dataset002_Toy")
    described = describe_network(dataset, plans, network, dataset.fingerprint.cases, 0, None)
    task = make_task(described, dataset, dataset.arrays("amyfpPlans", plans))
    return [task.sample("toy3", np.random.default_rng(seed), augment=seed > 0) for seed in range(count)]


def is_on_the_left(mask):
    return mask.nonzero()[:, 0].float().mean() < len(mask) / 2


def test_labels_are_not_mirrored_unless_the_dataset_declares_its_sides(roots):
    assert all(is_on_the_left(sample["classes"] == 1) for sample in toy_samples(roots, "unet"))


def test_a_dataset_without_sides_is_mirrored_and_its_labels_follow_the_image(roots):
    samples = toy_samples(roots, "unet", left_right_pairs={})
    assert {bool(is_on_the_left(sample["classes"] == 1)) for sample in samples} == {True, False}
    for sample in samples:
        bright, dark = (sample["uptake"][(sample["classes"] == value) & (sample["uptake"] > 0)] for value in (1, 2))
        assert bright.median() > 2.5 * dark.median()


def test_a_mirrored_pair_swaps_sides(roots):
    samples = toy_samples(roots, "unet", left_right_pairs={"ball": ["bright", "dark"]})
    assert all(is_on_the_left(sample["sides"] == 0) for sample in samples)
    left_is_bright = {bool(each["uptake"][each["sides"] == 0].median() > 1) for each in samples}
    assert left_is_bright == {True, False}


def test_the_regressors_augmentation_keeps_the_ratio_that_it_must_learn(roots):
    def contrast(image):
        """The bright ball over the block."""
        return float(image.flatten().topk(60).values.median() / image[image > 0.2].median())

    plain, *augmented = toy_samples(roots, "regressor")
    assert float(plain["log_suvr"]) == pytest.approx(math.log(1.009 + 1.067 * 0.6))
    assert np.median([contrast(each["image"]) for each in augmented]) == pytest.approx(
        contrast(plain["image"]), rel=0.04
    )


def test_class_losses_match_a_worked_example_and_skip_unknown_voxels():
    probabilities = torch.tensor([[[0.5, 0.5], [0.2, 0.8], [0.99, 0.01]]])
    classes = torch.tensor([[0, 1, UNKNOWN]], dtype=torch.uint8)
    entropy, dice, _ = losses.class_losses(probabilities.log(), classes, torch.ones(1, 3))
    assert losses.class_entropy(probabilities.log(), classes) == pytest.approx(entropy)
    assert float(entropy) == pytest.approx(-(math.log(0.5) + math.log(0.8)) / 2)
    assert float(dice) == pytest.approx(2 * 0.8 / (1.3 + 1 + 1))


def test_the_class_loss_measures_a_regions_mean_on_its_hard_mask_and_pushes_out_what_spoils_it():
    classes = torch.tensor([[1] * 90 + [0] * 110], dtype=torch.uint8)
    uptake = torch.tensor([[1.0] * 90 + [3.0] * 110])
    logits = torch.tensor([[[0.0, 1.0]] * 100 + [[1.0, 0.0]] * 100], requires_grad=True)
    *_, error = losses.class_losses(logits, classes, uptake)
    assert error.item() == pytest.approx((90 + 3 * 10) / 100 - 1, abs=0.006)
    error.backward()
    assert logits.grad[0, 95, 1] > 0 > logits.grad[0, 0, 1]


def test_muons_step_has_the_gradients_directions_at_one_strength():
    torch.manual_seed(0)
    left, right = torch.linalg.qr(torch.randn(8, 8))[0], torch.linalg.qr(torch.randn(108, 8))[0]
    weight = torch.zeros(8, 4, 3, 3, 3, requires_grad=True)
    weight.grad = (left * torch.logspace(0, -2, 8) @ right.T).view(weight.shape)
    Muon([weight], 1.0).step()
    along = -left.T @ weight.detach().flatten(1) @ right
    torch.testing.assert_close(along, torch.diag(along.diag()), atol=0.01, rtol=0)
    assert along.diag().tolist() == pytest.approx([1] * 8, abs=0.35)


def test_the_voi_loss_sees_a_mask_that_leaks_into_darker_tissue():
    vois = torch.tensor([1] * 100 + [0] * 100 + [2] * 100)[None]
    image = torch.tensor([2.0] * 100 + [1.0] * 200)[None]
    logits = torch.full((2, 1, 300), -30.0)
    logits[0, 0, :200], logits[1, 0, 200:] = 30, 30
    errors, judged = losses.mean_errors(logits, losses.voi_masks(vois), image, image)
    assert errors.flatten().tolist() == pytest.approx([math.log(1.5 / 2), 0], abs=1e-6)
    assert judged.all()


def test_fine_tuning_keeps_the_classes_that_both_label_sets_have():
    source = load_network(open_model().unet[0])
    target = build_network(
        source.plan, Outputs(classes=("background", "tumour", "putamen"), hemisphere=False, vois=False)
    )

    transfer_weights(source, target)

    image, centre = torch.rand(1, 16, 16, 16), torch.zeros(1, 3)
    given, kept = (net.of_cells(net.heads["class"], net.hidden(net(image, centre)[0])) for net in (source, target))
    torch.testing.assert_close(kept[..., [0, 2]], given[..., [0, source.outputs.classes.index("putamen")]])


@pytest.mark.parametrize(("target_cells", "reference_cells", "straying"), [(0, 0, 0), (32, 8, math.log(8 * 32) / 2)])
def test_the_regressor_is_drawn_to_the_vois_of_a_case_that_has_them(target_cells, reference_cells, straying):
    """A new network weighs its 256 seen cells evenly, which is log(256 / n) from an even weighting of n of them."""
    network = build_network(open_model().regressor[0].description.plan, None)
    torch.nn.init.zeros_(network.correction_head.bias)
    image = torch.ones(1, 16, 16, 16)
    image[:, 8:] = 0
    vois = torch.zeros(1, 512, dtype=torch.uint8)
    vois[0, :target_cells], vois[0, 100 : 100 + reference_cells], vois[0, 300:] = 1, 2, 1  # the last are out of view
    batch = {"image": image, "vois": vois, "log_suvr": torch.zeros(1), "slope": torch.ones(1)}

    assert RegressionTask(network, None, Trainer(), {})(batch)["loss"].item() == pytest.approx(0.2 * straying, abs=1e-4)


@pytest.mark.parametrize(("kernel", "stride"), [((3, 3, 3), (1, 1, 1)), ((3, 3, 1), (2, 2, 1)), ((1, 1, 1), (1, 1, 1))])
def test_a_convolution_and_its_gradients_are_those_of_double_precision(kernel, stride):
    torch.manual_seed(0)
    layer, features = convolution(8, 16, kernel, stride), torch.randn(1, 7, 6, 5, 8).movedim(-1, 1).requires_grad_()
    torch.nn.init.normal_(layer.bias)
    padding = [size // 2 for size in kernel]
    exact = torch.conv3d(features.double(), layer.weight.double(), layer.bias.double(), stride, padding).float()
    found, wanted = (
        (each, *torch.autograd.grad(each.square().sum(), (features, layer.weight, layer.bias)))
        for each in (layer(features), exact)
    )
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("size", "stride"), [((2, 2, 2), 1), ((2, 5, 3), 1), ((5, 3, 1), 2), ((3, 3, 3), 1)])
def test_in_bfloat16_a_kernel_longer_than_its_input_gets_the_right_gradient(size, stride):
    torch.manual_seed(0)
    layer, features = convolution(64, 64, (3, 3, 3), [stride] * 3), torch.randn(2, 64, *size)
    (exact,) = torch.autograd.grad(layer(features).sum(), layer.weight)
    with mixed_precision(CPU, torch.bfloat16):
        total = layer(features).sum()
    torch.full((2**18,), torch.nan)  # leaves NaN in freed memory
    torch.testing.assert_close(torch.autograd.grad(total, layer.weight)[0], exact, atol=0.2, rtol=0.02)
