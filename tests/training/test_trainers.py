"""Trainer plug-ins, with the example that docs/examples/trainer installs; fold all; and the options for a recipe."""

import math
from importlib.metadata import EntryPoint, EntryPoints

import numpy as np
import pytest
import torch

import amyfp
from amyfp.cli import plan_and_preprocess, train
from amyfp.datasets.preprocessed import PreprocessedDataset
from amyfp.io.images import to_nifti
from amyfp.io.json_files import read_json
from amyfp.schemas.model import TrainingLog
from amyfp.schemas.plans import Plans
from amyfp.training import loop, setup, trainer
from amyfp.training.processes import Processes
from tests.support.examples import example_with
from tests.support.toy import plan_thin_networks, toy_case, write_toy_dataset
from tests.support.trainers import unet_trainer


@pytest.fixture
def dataset(roots):
    write_toy_dataset(roots, centiloids=True)
    plan_thin_networks(roots)
    return PreprocessedDataset(roots / "amyfp_preprocessed/Dataset002_Toy")


def install(monkeypatch, **classes):
    found = EntryPoints(EntryPoint(name, value, "amyfp.trainers") for name, value in classes.items())
    monkeypatch.setattr(trainer, "entry_points", lambda group: found)


def test_the_example_trains_into_its_own_folder_and_its_model_predicts_without_it(dataset, roots, monkeypatch):
    optimisers, step = [], loop.TrainingLoop.step

    def watched_step(self, batch):
        optimisers.extend((type(each), each.param_groups[0]["lr"]) for each in self.state.optimisers)
        return step(self, batch)

    monkeypatch.setattr(loop.TrainingLoop, "step", watched_step)
    assert train.main(["2", "unet", "-tr", "example", "--steps", "4", "--learning_rate", "0.002"]) == 0

    assert optimisers[2] == (torch.optim.AdamW, pytest.approx(0.001))  # Halfway down the cosine.
    (model,) = (roots / "amyfp_results/Dataset002_Toy").iterdir()
    assert model.name == "example__amyfpPlans"
    log = (model / "unet/fold_0/training_log.txt").read_text()
    assert all(words in log for words in ('"trainer":"example"', "Step 4,", "4 steps in", "mean Dice"))

    install(monkeypatch)
    assert amyfp.load_model(dataset=2, trainer="example").read(to_nifti(toy_case(9)[0])).labels.shape == (24, 20, 16)
    amyfp.export_model(roots / "model.zip", dataset=2, trainer="example")
    with pytest.raises(amyfp.AmyfpError, match="are: example__amyfpPlans"):
        amyfp.load_model(dataset=2)
    with pytest.raises(amyfp.AmyfpError, match="no trainer named 'example'"):
        amyfp.train(2, "regressor", trainer="example")


def blank(**sample):
    return sample | {"data": 0 * sample["data"]}


class Blanking(amyfp.Trainer):
    def augmentations(self, plan):
        return [amyfp.Augmentation(blank, keeps_ratios=False)]

    def loss(self, output, predicted, target, standard):
        return standard + {"classes": 1000, "log_suvr": 2000}[output]


@pytest.mark.parametrize(("network", "blanked", "added"), [("unet", True, 1000), ("regressor", False, 2000)])
def test_both_networks_take_a_trainers_loss_but_only_the_unet_a_transform_that_changes_ratios(
    dataset, monkeypatch, network, blanked, added
):
    install(monkeypatch, blanking=f"{__name__}:Blanking")
    plans = setup.with_choices(read_json(dataset.plans_path("amyfpPlans"), Plans), network, "blanking", None)
    description = setup.describe_network(dataset, plans, network, dataset.fingerprint.cases, 0, None)
    task = setup.make_task(description, dataset, dataset.arrays("amyfpPlans", plans))
    sample = task.sample("toy0", np.random.default_rng(0), augment=True)
    assert (sample["image"].max() == 0) == blanked
    assert task({name: value[None] for name, value in sample.items()})["loss"].item() == pytest.approx(added, abs=50)


def test_an_entry_point_that_is_no_trainer_is_named(monkeypatch):
    install(monkeypatch, wrong="math:cos")
    with pytest.raises(amyfp.AmyfpError, match="math:cos, which is not a subclass"):
        trainer.find_trainer("wrong")


def test_a_checkpoint_keeps_an_optimisers_plain_numbers(dataset, roots):
    saved, restored = (unet_trainer(2, Processes(torch.device("cpu"))).state for _ in range(2))
    saved.optimisers[0].state[saved.optimisers[0].param_groups[0]["params"][0]] = {"step": 7}
    saved.save(roots / "checkpoint.safetensors")
    restored.restore(roots / "checkpoint.safetensors")
    assert list(restored.optimisers[0].state.values()) == [{"step": 7}]


def test_fold_all_learns_from_every_case_and_is_never_validated_on_its_own_readings(dataset, roots, capsys):
    assert train.main(["2", "regressor", "all", "--steps", "6"]) == 0
    assert "not validated" in capsys.readouterr().out

    numbered = amyfp.train(2, "regressor", 0, steps=2)
    amyfp.train(2, "regressor", 1, steps=2, learning_rate=0.5)
    whole = amyfp.validate_again(2, "regressor", "all")

    assert (whole.description.training_cases, read_json(whole.log_path, TrainingLog).best.step) == (5, 6)
    assert (whole.validation.borrowed_from, whole.validation.cases) == (("fold_0",), numbered.validation.cases)
    amyfp.export_model(roots / "all.zip", dataset=2, folds=["all"])
    with pytest.raises(amyfp.AmyfpError, match="no cross-validation"):
        amyfp.evaluate(roots / "scores", model=roots / "all.zip")


def test_the_field_and_the_learning_rate_are_set_by_options(dataset, capsys):
    assert plan_and_preprocess.main(["-d", "2", "--field_mm", "64", "96", "128", "--learning_rate", "0.004"]) == 0
    plans = read_json(dataset.plans_path("amyfpPlans"), Plans)
    for plan in (plans.unet, plans.regressor):
        assert (plan.field_mm.tolist(), plan.recipe.learning_rate) == ([64, 96, 128], 0.004)
    assert "cuts the labels of" in capsys.readouterr().out
    with pytest.raises(amyfp.AmyfpError, match="above 0"):
        amyfp.plan_and_preprocess(2, learning_rate=math.nan)


def test_the_documented_python_example_trains_exports_and_loads_the_best_model(roots, monkeypatch):
    monkeypatch.chdir(roots)
    write_toy_dataset(roots, name="Dataset001_Toy")
    exec(example_with("amyfp.train(").replace("minutes=30", "steps=2"), names := {})
    assert (roots / "gentle.zip").is_file()
    assert names["model"].read(to_nifti(toy_case(9)[0])).labels.shape == (24, 20, 16)
