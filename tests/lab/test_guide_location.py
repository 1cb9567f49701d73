"""The lab refers to the guide of the installed package."""

from npgrad.cli.main import main
from npgrad.lab import template


def test_lab_reports_the_location_of_the_guide(tmp_path, monkeypatch, capsys):
    (tmp_path / "npgrad-1.dist-info").mkdir()
    (tmp_path / "npgrad-1.dist-info" / "direct_url.json").write_text('{"url": "file:///source"}')
    monkeypatch.syspath_prepend(tmp_path)
    assert "pip" not in template.describe_guide_location().split()
    monkeypatch.setattr(template, "__file__", str(tmp_path / "npgrad" / "lab" / "template.py"))
    main(["lab", str(tmp_path / "mine.py")])
    assert "installed from file:///source" in capsys.readouterr().out
