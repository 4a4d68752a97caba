import shutil

import pytest
from safetensors.torch import load_file

from amyfp.core.errors import AmyfpError
from amyfp.inference.fold_all import borrow_validation
from amyfp.io.json_files import write_json
from amyfp.models.folder import FoldFolder, open_model
from amyfp.schemas.model import TrainingLog, Validation
from tests.support.made_up_results import validated, write_fold


def test_fold_all_takes_the_results_and_mean_bias_correction_of_folds_that_trained_no_longer(tmp_path):
    builtin = open_model().unet[0]
    for name, steps, shift in ((0, 100, 0.25), (1, 110, 0.75), (2, 500, -1), ("all", 100, 0)):
        fold = FoldFolder(shutil.copytree(builtin.path, FoldFolder.of(tmp_path, "unet", name).path))
        write_json(fold.log_path, TrainingLog(steps=steps))
        write_json(fold.validation_path, Validation(cases=[validated(f"case{name}", 0, 0)], reference_shift=shift))

    first = borrow_validation(fold)
    again = borrow_validation(fold, first.reference_shift)

    assert first == again
    assert [case.case for case in first.cases] == ["case0", "case1"]
    before, after = (load_file(each.weights_path)["voi_head.bias"].view(2, -1) for each in (builtin, fold))
    assert (after - before).mean(1).tolist() == pytest.approx([0, 0.5], abs=0.01)


def test_fold_all_is_used_when_it_is_asked_for_or_stands_alone(tmp_path):
    for network, name in (("unet", 0), ("unet", "all"), ("regressor", "all")):
        write_fold(tmp_path, network, name)
    assert [fold.name for fold in open_model(tmp_path).folds] == ["unet/fold_0", "regressor/fold_all"]
    assert [fold.name for fold in open_model(tmp_path, ["all"]).folds] == ["unet/fold_all", "regressor/fold_all"]
    with pytest.raises(AmyfpError, match="not both"):
        open_model(tmp_path, [0, "all"])


def test_a_regressor_without_the_chosen_fold_is_not_dropped_in_silence(tmp_path, caplog):
    for network, name in (("unet", 1), ("unet", "all"), ("regressor", 0)):
        write_fold(tmp_path, network, name)
    assert [fold.name for fold in open_model(tmp_path, ["all"]).folds] == ["unet/fold_all", "regressor/fold_0"]
    assert [fold.name for fold in open_model(tmp_path, [1]).folds] == ["unet/fold_1"]
    assert "no second opinion" in caplog.text
