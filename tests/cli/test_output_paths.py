"""Where the commands write their files, and what a failed write preserves."""

import pytest

import npgrad
from npgrad.cli.main import main
from npgrad.plots.style import create_axes, save_figure
from tests.training.helpers import (
    train_briefly,
)


def test_output_path_that_is_a_directory_gets_the_default_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train_briefly("CartPole-v1", out="run")
    assert main(["show", "run", "--out", "."]) == 0
    assert (tmp_path / "policy.png").exists()
    assert main(["plot", "run", "--out", "new/", "--panels", "return"]) == 0
    assert (tmp_path / "new" / "curves.png").exists()
    assert [main(["eval", "run", "--video", name]) for name in (".", "..", "other/")] == [2, 2, 2]


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf"])
def test_failed_write_preserves_the_existing_figure(name, tmp_path, monkeypatch):
    def raise_disk_full(file, **keywords):
        file.write(b"half")
        raise OSError("No space left on device")

    save_figure(create_axes(), tmp_path / name)
    original_bytes, ax = (tmp_path / name).read_bytes(), create_axes()
    monkeypatch.setattr(ax.figure, "savefig", raise_disk_full)
    with pytest.raises(npgrad.InputError, match="No space"):
        save_figure(ax, tmp_path / name)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [original_bytes]
