"""`npgrad eval`."""

import json

import npgrad
from npgrad.cli.main import main


def test_eval_json_has_both_action_modes(tmp_path, capsys):
    assert not npgrad.train("CartPole-v1", steps=6000, out=tmp_path).needs_sampling
    assert main(["eval", str(tmp_path), "--episodes", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["actions"], result["other"]["actions"]) == ("likeliest", "sampled")


def test_eval_table_names_the_action_modes(tmp_path, capsys):
    npgrad.train("CartPole-v1", steps=1, eval_episodes=0, out=tmp_path)
    assert main(["eval", str(tmp_path), "--episodes", "2"]) == 0
    _, *rows = capsys.readouterr().out.splitlines()
    assert sorted(row.split()[1] for row in rows) == ["deterministic", "stochastic"]
