"""The CSV and JSON files that are written beside a run."""

import csv

import numpy as np
import pytest

from npgrad.base.text_tables import format_table
from npgrad.storage.records import format_csv, write_export


@pytest.mark.parametrize("label", ["a\rb", "a\nb", "a\r\nb", 'a",b', "a\u2028b"])
def test_label_with_a_line_break_occupies_one_row(label, tmp_path):
    write_export(tmp_path / "a.csv", format_csv({label: np.array([label])}))
    with open(tmp_path / "a.csv", newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [[label], [label]]
    assert len(format_table(["method"], [[label]]).splitlines()) == 2
