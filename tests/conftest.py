import gc
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "agg"

shared_settings = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, max_examples=40, **shared_settings)
settings.register_profile("thorough", max_examples=1000, **shared_settings)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # so that later garbage collections skip the imported objects


@pytest.fixture
def no_final_evaluation(monkeypatch):
    """Skip the final evaluation, which takes most of a very short run's time."""
    monkeypatch.setattr("npgrad.training.loop._add_final_evaluation", lambda run, *_: run)


@pytest.fixture
def no_figure_layout(monkeypatch):
    """Skip a figure's constrained layout, which takes longer than drawing it."""
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)


@pytest.fixture
def float64_critics(monkeypatch):
    """Run the network critics in float64, for identities that need its precision."""
    monkeypatch.setattr("npgrad.estimation.network_critics.DTYPE", float)
    monkeypatch.setattr("npgrad.algorithms.ddpg.DTYPE", float)
