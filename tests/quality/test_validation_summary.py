from amyfp.models.summary import ValidationSummary, summarise_validation
from tests.support.made_up_results import validated, write_fold


def test_the_folds_are_pooled_and_cases_without_a_value_count_only_as_scans(tmp_path):
    first = write_fold(tmp_path, cases=[validated("a", 10, 12, mean_dice=0.5), validated("b", None, 3)])
    second = write_fold(tmp_path, number=1, cases=[validated("c", 50, 44, mean_dice=1)])
    assert summarise_validation([first, second]) == ValidationSummary(3, 3, 0.75, mean_error_cl=4, worst_error_cl=6)
    assert summarise_validation([write_fold(tmp_path, "regressor")]) == ValidationSummary(0, 0, None, None, None)
