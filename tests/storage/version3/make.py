"""Made the files beside it. Run it here, with the npgrad of commit 2d18c52 installed."""

import json
import shutil
from pathlib import Path

import numpy as np

import npgrad

SMALL = {"num_envs": 2, "warmup_steps": 20, "steps": 200}
BATCH = {"hidden": 3, "batch_steps": 100}
RUNS = {
    "trpo": ("Pendulum-v1", {"critic_features": 8, **BATCH}),
    "table": ("FrozenLake-v1", {}),
    "ppo": ("Pendulum-v1", {"algo": "ppo", "critic": "mlp", "critic_hidden": 3, **BATCH}),
    "npg": ("Acrobot-v1", {"algo": "npg", "critic": "q", "critic_hidden": 3, **BATCH}),
    "reinforce": ("CartPole-v1", {"algo": "reinforce", "critic_hidden": 3, "hidden": 3}),
    "penalty": ("CliffWalking-v1", {"algo": "penalty", "batch_steps": 100}),
    "ddpg": ("Pendulum-v1", {"algo": "ddpg", "critic_hidden": 3, **BATCH}),
}

if __name__ == "__main__":
    seen = {}
    for name, (env, options) in RUNS.items():
        run = npgrad.train(env, out="run", **SMALL, **options)
        shutil.move("run/run.npz", f"{name}.npz")
        shutil.rmtree("run")
        obs = np.asarray(npgrad.Collector(env).collect(run.policy, run.theta, steps=3).obs)
        raw = obs.argmax(axis=1) if name in ("table", "penalty") else obs
        outputs = run.policy.outputs(run.theta, run.features(raw))
        seen[name] = {"observations": raw, "outputs": outputs, "values": run.values(raw)}
    Path("outputs.json").write_text(json.dumps(seen, default=np.ndarray.tolist) + "\n")

    options = {"critic_features": 2, "target_return": 15, **SMALL, **BATCH, "steps": 900}
    npgrad.compare("CartPole-v1", ["ppo", "trpo"], seeds=1, out="comparison", **options)
    for path in Path("comparison").rglob("*.*"):
        if path.name not in ("run.npz", "comparison.json"):
            path.unlink()
