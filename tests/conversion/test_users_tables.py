import pytest

from amyfp.conversion.study import with_cases_table
from amyfp.conversion.table import find_in_table
from amyfp.core.errors import AmyfpError


def test_summary_rows_are_neither_imported_nor_refused(tmp_path):
    for name in ("a.nii", "b.nii"):
        (tmp_path / name).touch()
    (tmp_path / "scans.csv").write_text("case,pet,centiloid\na,a.nii,10\nMean,,10\nsum,b.nii,30\nMean,,30\n")
    study = find_in_table(tmp_path / "scans.csv", "standard")
    assert [(one.row.case, one.source.path.name) for one in study.entries] == [("a", "a.nii"), ("sum", "b.nii")]

    (tmp_path / "cases.csv").write_text("case,centiloid\na,11\nsum,31\nTotal,42\n")
    study = with_cases_table(study, tmp_path / "cases.csv", "standard")
    assert [one.row.centiloid for one in study.entries] == [11, 31]


@pytest.mark.parametrize(("column", "meant"), [("T1w", "t1"), ("label", "labels")])
def test_a_misspelt_column_of_files_is_refused(tmp_path, column, meant):
    (tmp_path / "scans.csv").write_text(f"case,pet,{column}\na,a.nii,b.nii\n")
    with pytest.raises(AmyfpError, match=f"Rename it to '{meant}'"):
        find_in_table(tmp_path / "scans.csv", None)
