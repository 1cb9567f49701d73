"""`Run.values`, `plot_policy`, `npgrad show` and rendered evaluation episodes."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from matplotlib.quiver import Quiver
from PIL import Image

import npgrad
from npgrad.cli.main import main
from npgrad.plots.style import import_pyplot
from npgrad.policy_view.view import build_policy_view
from tests.envs.fake_envs import Noise, Task
from tests.envs.maze import MOVES, ROWS, Maze, Painted


class LatticeEnv(gymnasium.Env):
    """Action a adds `displacements[a]` to two counters, each in range(6), for 12 steps."""

    def __init__(self, displacements, is_flat=False):
        self.displacements, self.is_flat = displacements, is_flat
        self.observation_space = Discrete(36) if is_flat else MultiDiscrete([6, 6])
        self.action_space = Discrete(len(displacements))

    def get_observation(self):
        return self.position @ [6, 1] if self.is_flat else self.position

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.step_count = self.np_random.integers(6, size=2), 0
        return self.get_observation(), {}

    def step(self, action):
        self.position = np.clip(self.position + self.displacements[action], 0, 5)
        self.step_count += 1
        return self.get_observation(), 1.0, False, self.step_count == 12, {}


def has_arrows(axes):
    return any(isinstance(artist, Quiver) for ax in axes for artist in ax.collections)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import_pyplot().close("all")


@pytest.fixture(scope="module")
def maze_run():
    return npgrad.train(Maze, steps=10_000)


@pytest.mark.parametrize(
    "options", [{}, {"critic": "mlp"}, {"critic": "q"}, {"algo": "ddpg", "steps": 1500}], ids=str
)
def test_run_values_are_in_the_units_of_observations_and_rewards(options, tmp_path):
    env = Task(Box(-1, 1, (1,)), lambda x, a: x / 10, lambda rng, n: rng.uniform(100, 300, n))
    npgrad.train(env, out=tmp_path, eval_episodes=0, **{"steps": 6000, **options})
    assert npgrad.load(tmp_path).values([[150], [250]]) == pytest.approx([15, 25], rel=0.05)


def test_tabular_values_are_exact_and_nan_in_terminal_states():
    run = npgrad.train("FrozenLake-v1", env_args={"is_slippery": False}, steps=20_000)
    view = build_policy_view(run)
    assert np.flatnonzero(np.isnan(run.values(range(16)))).tolist() == [5, 7, 11, 12, 15]
    assert run.values([0]) == pytest.approx(view.exact_values[0], abs=1e-3)
    assert view.optimal_values[0] == pytest.approx(0.995**5)
    with pytest.raises(npgrad.InputError, match="no critic"):
        npgrad.train("CartPole-v1", critic="none", steps=1).values([np.zeros(4)])


def test_action_directions_match_the_transitions(maze_run):
    view = build_policy_view(maze_run, Maze, shape="4,6")
    assert view.action_directions.tolist() == [*map(list, MOVES)]
    slippery_view = build_policy_view(npgrad.train("FrozenLake-v1", steps=1, eval_episodes=0))
    assert slippery_view.action_directions.tolist() == [[0, -1], [1, 0], [0, 1], [-1, 0]]
    with pytest.raises(npgrad.InputError, match="rows × columns"):
        npgrad.plot_policy(maze_run, Maze, shape=(5, 5))


@pytest.mark.parametrize(
    ("displacements", "shape", "expected"),
    [
        ([(-1, -1), (-1, -1), (0, -1), (0, -1)], None, False),
        ([(-1, -1), (0, -1)], None, False),
        ([(-1, -1), (-1, -1), (0, -1), (0, -1)], (6, 6), False),
        ([(-1, 1), (1, -1)], None, False),
        (MOVES, None, True),
        ([*MOVES, (0, 0), (1, 1)], None, True),
        ([(0, 1), (1, 0)], (6, 6), True),
    ],
    ids=[
        "seats and days",
        "two prices",
        "prices with a shape",
        "transfers between stocks",
        "grid world",
        "grid world with extra actions",
        "one-way map with a shape",
    ],
)
@pytest.mark.usefixtures("no_figure_layout")
def test_plot_policy_draws_arrows_only_for_a_grid_world(displacements, shape, expected):
    env = partial(LatticeEnv, displacements, is_flat=shape is not None)
    axes = npgrad.plot_policy(
        npgrad.train(env, steps=1, eval_episodes=0, batch_steps=200), env, shape=shape
    )
    assert has_arrows(axes) == expected
    assert axes[0].yaxis_inverted() == (expected or shape is not None)


@pytest.mark.usefixtures("no_figure_layout")
def test_plot_policy_without_env_draws_only_possible_states(tmp_path):
    npgrad.train(
        lambda: gymnasium.make("Pendulum-v1").unwrapped, steps=1, eval_episodes=0, out=tmp_path
    )
    axes = npgrad.plot_policy(tmp_path, features=[0, 1])
    assert "last training batch" in axes[0].figure.get_suptitle()
    mesh = axes[0].collections[0]
    corners = np.asarray(mesh.get_coordinates())
    centers = ((corners[:-1, :-1] + corners[1:, 1:]) / 2)[~mesh.get_array().mask]
    half_diagonal = np.linalg.norm(corners[1, 1] - corners[0, 0]) / 2
    assert len(centers) > 20
    assert np.linalg.norm(centers, axis=1) == pytest.approx(1, abs=half_diagonal)


@pytest.mark.usefixtures("no_figure_layout")
def test_plot_policy_requires_env_if_the_run_has_no_observation_sample(maze_run):
    run = npgrad.train(
        Noise(Box(0, 1, (2,)), Discrete(2)), steps=1, eval_episodes=0, batch_steps=50
    )
    with pytest.raises(npgrad.InputError, match="env is required"):
        npgrad.plot_policy(replace(run, observation_sample=None))
    with pytest.raises(npgrad.InputError, match="env is required"):
        npgrad.plot_policy(npgrad.train(Maze, steps=1, eval_episodes=0, critic="none"))
    # A tabular critic has no value in walls, so they are blank without the environment.
    cells = npgrad.plot_policy(maze_run, shape=(4, 6))[0].collections[0].get_array()
    assert cells.mask.tolist() == [[cell != "." for cell in row] for row in ROWS]


@pytest.mark.parametrize("space", [Box(0, 3, (1,), int), MultiBinary(1)], ids=str)
@pytest.mark.usefixtures("no_figure_layout")
def test_plot_policy_draws_an_integer_observation_only_at_integers(space):
    env = Noise(space, Box(-1, 1, (1,)))
    run = npgrad.train(env, steps=1, eval_episodes=0, batch_steps=50)
    for axes in (npgrad.plot_policy(run), npgrad.plot_policy(run, env)):
        assert axes[0].lines[0].get_xdata().tolist() in ([0, 1], [0, 1, 2, 3])


@pytest.mark.usefixtures("no_figure_layout")
def test_plot_policy_axes_belong_to_a_figure_with_savefig(maze_run, tmp_path):
    axes = npgrad.plot_policy(maze_run, Maze)
    assert {ax.figure for ax in axes} == {import_pyplot().gcf()}
    axes[-1].figure.savefig(tmp_path / "policy.svg")
    assert "<svg" in (tmp_path / "policy.svg").read_text("utf-8")


@pytest.mark.filterwarnings("ignore:.*actions:UserWarning")  # run.act advises sampling
def test_view_shows_the_runs_action_and_value_at_possible_states():
    run = npgrad.train("Pendulum-v1", steps=1, eval_episodes=0)
    view = build_policy_view(run, features="speed,0", names="cos,sin,speed")
    states = view.obs[view.is_drawn]
    assert np.hypot(states[:, 0], states[:, 1]) == pytest.approx(1)
    tick_indices = np.nonzero(view.is_drawn.reshape(view.plane.shape))
    for axis, indices, column in zip(view.plane.axes, tick_indices, (2, 0), strict=True):
        assert abs(axis.ticks[indices] - states[:, column]).max() < 0.501 * np.diff(axis.ticks)[0]
    assert view.actions[view.is_drawn][7] == pytest.approx(run.act(states[7]), abs=1e-6)
    assert view.values[view.is_drawn] == pytest.approx(run.values(states), abs=1e-2)
    for invalid_options in ({"names": "a,b"}, {"names": "a,a,b"}, {"features": "speed"}):
        with pytest.raises(npgrad.InputError, match="name"):
            npgrad.plot_policy(run, **invalid_options)


def test_default_axes_are_the_features_that_determine_the_outputs():
    env = Noise(Box(0, 1, (5,)), Box(-1, 1, (1,)))
    run = npgrad.train(
        env, steps=1, eval_episodes=0, batch_steps=50, hidden=(), bias=False, normalize="off"
    )
    run = replace(run, theta=np.array([0, 0.3, 0, 0.6, 0, 0]))
    assert [x.column for x in build_policy_view(run, env).plane.coordinates] == [1, 3]


def test_terminal_rewards_match_the_environment(maze_run):
    lake = build_policy_view(npgrad.train("FrozenLake-v1", steps=1, eval_episodes=0))
    expected_rewards = [{"H": 0, "G": 1}.get(cell, np.nan) for cell in "SFFFFHFHFFFHHFFG"]
    np.testing.assert_allclose(lake.terminal_rewards, expected_rewards)
    np.testing.assert_equal(lake.is_drawn, np.isnan(expected_rewards))
    np.testing.assert_equal(
        build_policy_view(maze_run, Maze, shape="4,6").terminal_rewards, [np.nan] * 23 + [-1]
    )


@pytest.mark.usefixtures("no_figure_layout")
def test_plot_policy_draws_a_panel_for_each_of_the_first_six_action_entries():
    env = Noise(Box(0, 1, (2,)), Box(-1, 1, (7,)))
    axes = npgrad.plot_policy(
        npgrad.train(env, steps=1, eval_episodes=0, batch_steps=50, gamma=0.5), names="x,y"
    )
    entries = [f"action[{i}]" for i in range(6)]
    assert [ax.get_title().split()[-1] for ax in axes] == [*entries, "V"]
    assert axes[-1].get_xlabel() == "x"
    assert "γ = 0.5" in axes[-1].child_axes[0].get_ylabel()
    title = axes[0].figure.get_suptitle()
    assert "7 entries" in title
    assert "last training batch" in title


@pytest.mark.parametrize(
    "spaces",
    [
        (Box(0, 1, (1,)), Discrete(3)),
        (Box(0, 1, (1,)), Box(-1, 1, (2,))),
        (Discrete(5, start=2), Discrete(12, start=-1)),
        (MultiDiscrete([3, 4]), MultiBinary(2)),
        (Dict({"$x": Box(0, 1, (2, 2)), "_y": Discrete(2)}), Discrete(2)),
    ],
    ids=str,
)
@pytest.mark.usefixtures("no_figure_layout")
@pytest.mark.slow
def test_plot_policy_supports_all_spaces_with_and_without_env(spaces):
    run = npgrad.train(lambda: Noise(*spaces), steps=1, eval_episodes=0, batch_steps=50)
    axes = npgrad.plot_policy(run, Noise(*spaces))
    axes[0].figure.canvas.draw()
    assert len(axes) == len(npgrad.plot_policy(run)) + 3


def test_plot_policy_draws_a_regulators_optimal_action():
    problem = npgrad.exact.double_integrator()
    axes = npgrad.plot_policy(npgrad.train(problem.env(5), steps=1, eval_episodes=0), problem.env())
    assert axes[2].get_title() == "The optimal action"


def test_show_and_video_write_files_and_require_the_overwrite_flag(maze_run, tmp_path):
    maze_run.save(tmp_path)
    arguments = [str(tmp_path), "--env", "tests.envs.maze:Painted"]
    for command in (
        ["show", *arguments],
        ["eval", *arguments, "--video", str(tmp_path / "episode.gif")],
    ):
        assert [main(command), main(command), main([*command, "--overwrite"])] == [0, 2, 0]
    assert (tmp_path / "policy.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("env", [Painted, Painted()], ids=["class", "instance"])
def test_evaluate_video_has_a_frame_for_each_state(env, maze_run, tmp_path):
    episodes = npgrad.evaluate(maze_run, env, video=tmp_path / "episode.gif")
    with Image.open(tmp_path / "episode.gif") as video:
        assert (video.n_frames, video.info["duration"]) == (episodes.lengths[0] + 1, 200)
    assert env.render_mode is None


def test_evaluate_prints_text_rendering(maze_run, capsys, tmp_path):
    npgrad.evaluate(maze_run, Maze, 1, render=True)
    assert capsys.readouterr().out.splitlines()[-1] == "at 3, 5"
    with pytest.raises(npgrad.InputError, match="for text"):
        npgrad.evaluate(maze_run, Maze, video=tmp_path / "episode.gif")
    lake = gymnasium.make("FrozenLake-v1", render_mode="ansi")
    npgrad.evaluate(npgrad.train(lake, steps=1, eval_episodes=0), lake, 1, render=True)
    assert "HFFG" in capsys.readouterr().out
