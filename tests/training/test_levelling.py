from types import SimpleNamespace

import numpy as np
import pytest
import torch

from amyfp.datasets.labels import LabelScheme
from amyfp.datasets.preprocessed import PreparedCase
from amyfp.inference.measuring import measure
from amyfp.inference.placement import Placement
from amyfp.inference.segmenter import Segmenter
from amyfp.inference.settings import choose_settings
from amyfp.models.folder import open_model
from amyfp.models.weights import load_network
from amyfp.training.levelling import level_reference, unbiasing_shift
from amyfp.training.segmentation import SegmentationTask
from amyfp.workflows.train import train
from tests.support.heads import pib_scan
from tests.support.toy import plan_thin_networks, write_toy_dataset


def subjects(biases, effect=0.02):
    return {str(number): [bias + effect * np.array([-1, 0, 1])] for number, bias in enumerate(biases)}


@pytest.mark.parametrize(
    ("errors", "shift"),
    [
        (subjects([-0.01] * 10), 0.5),
        (subjects([0.01] * 10), -0.5),
        (subjects([-0.2] * 10), 1),
        (subjects([-0.025, 0.005] * 5), 0.375),  # A bias of twice its standard error: three quarters of it go.
        (subjects([-0.05, 0.04] * 5), 0),
        (subjects([-0.01] * 9), 0),
        (subjects([-0.01] * 10, effect=0), 0),
    ],
)
def test_only_a_bias_that_is_sure_is_removed(errors, shift):
    assert unbiasing_shift(errors) == pytest.approx(shift)


def test_levelling_undoes_a_reference_that_is_drawn_too_tight():
    segmenter = Segmenter(open_model().unet, choose_settings("cpu", mirror=False))
    (network,), placement = segmenter.networks, Placement.by_intensity(pib_scan()).moved_to(np.eye(4))

    def measured():
        return measure(placement, segmenter.segment(placement), segmenter.scheme)

    truth = measured()
    head = placement.scan.with_data(placement.scan.data / np.float32(placement.level))
    arrays = SimpleNamespace(load=lambda _: PreparedCase(head, None, truth.vois.data))
    task = SegmentationTask(network, arrays, LabelScheme.of(open_model().unet[0].description.dataset), mirror=False)
    network.voi_head.bias.data.view(2, -1)[1] -= 0.8
    assert measured().suvr < 0.992 * truth.suvr

    cases = [SimpleNamespace(case="same", subject=number, has_vois=True) for number in range(10)]
    level_reference(task, cases, torch.device("cpu"))
    assert measured().suvr == pytest.approx(truth.suvr, rel=0.004)


def test_training_stores_the_levelled_weights(roots, monkeypatch):
    def level(task, cases, device):
        seen.extend(case.case for case in cases)
        task.network.voi_head.bias.data.fill_(7)

    seen = []
    monkeypatch.setattr("amyfp.workflows.train.level_reference", level)
    write_toy_dataset(roots)
    plan_thin_networks(roots)
    fold = train(2, "unet", steps=2)
    assert (load_network(fold).voi_head.bias == 7).all()
    assert seen == [case.case for case in fold.validation.cases]
