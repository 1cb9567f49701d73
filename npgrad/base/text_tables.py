"""Aligned text tables."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real


def format_cell(value: object) -> str:
    """Return a value as a table shows it: four significant digits, and "-" for a missing one."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        return f"{value:,.0f}" if 1e3 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    # A line break or a tab would split the row, so it is shown as its escape.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return the rows under the header, with strings left-aligned and numbers right-aligned."""
    columns = []
    for column in zip(header, *rows, strict=True):
        cells = [format_cell(value) for value in column]
        width = max(map(len, cells))
        is_string_column = all(value is None or isinstance(value, str) for value in column)
        columns.append(
            [cell.ljust(width) if is_string_column else cell.rjust(width) for cell in cells]
        )
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
