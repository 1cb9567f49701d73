"""The style that all figures share. matplotlib is imported lazily, since it is optional."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

from npgrad.base.errors import InputError
from npgrad.base.text_tables import format_cell
from npgrad.storage.archive import write_atomically
from npgrad.storage.run_directory import expand_path

# Okabe and Ito's colors, which are safe for color blindness. LINE_STYLES serve grayscale.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LINE_STYLES = ("-", "--", "-.", ":")
STYLE = {
    "font.size": 12,
    "legend.fontsize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
}


def import_pyplot() -> Any:
    """Return matplotlib.pyplot, or raise InputError that names the extra to install."""
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise InputError(
            "figures need matplotlib, which is npgrad's extra `plot`: pip install matplotlib"
        ) from error
    except ValueError as error:
        raise InputError(f"matplotlib cannot start ({error}); check MPLBACKEND") from error
    return matplotlib.pyplot


@contextmanager
def apply_style() -> Iterator[None]:
    """Apply STYLE. `rc_context` would also undo what a notebook sets up at its first figure."""
    settings = import_pyplot().rcParams
    previous = {name: settings[name] for name in STYLE}
    settings.update(STYLE)
    try:
        yield
    finally:
        settings.update(previous)


def create_axes(rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None) -> Any:
    """Return the styled axes of a new figure, as `plt.subplots` does. `size` is in inches."""
    size = size or (6.4 * columns, 4.4 * rows)
    with apply_style():
        return import_pyplot().subplots(rows, columns, figsize=size, layout="constrained")[1]


def get_line_style(index: int) -> dict[str, Any]:
    """Return the color, line style and width of the line number `index`."""
    color, dashes = COLORS[index % len(COLORS)], LINE_STYLES[index % len(LINE_STYLES)]
    return {"color": color, "linestyle": dashes, "linewidth": 2}


def escape_text(text: str) -> str:
    """Escape `text` so that matplotlib neither parses it as mathtext nor hides it from a legend."""
    text = "\n".join(map(format_cell, text.split("\n")))  # escapes unprintable characters
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


def save_figure(axes: Any, path: str | PathLike[str]) -> None:
    """Write the figure of `axes`, in the format of the extension of `path`, and close it."""
    ax = axes.flat[0] if hasattr(axes, "flat") else axes
    figure, file = ax.figure.figure, expand_path(path)  # ax.figure may be only a subfigure
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(file, "wb") as stream:
            figure.savefig(stream, format=file.suffix[1:] or None, dpi=120)
    except (OSError, ValueError, RuntimeError) as error:  # RuntimeError: the format needs LaTeX
        raise InputError(f"cannot write the figure {file}: {error}") from error
    finally:
        import_pyplot().close(figure)
