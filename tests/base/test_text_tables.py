"""The layout of text tables."""

import numpy as np

from npgrad.base.text_tables import format_table


def test_table_aligns_strings_left_and_numbers_right():
    table = format_table(["name", "value"], [["a", 12345], ["long one", np.nan], ["b", 0.123456]])
    assert table.splitlines() == [
        "name       value",
        "a         12,345",
        "long one       -",
        "b         0.1235",
    ]
