"""Rendering an environment: in its own window, as text, or as the frames of a GIF."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

import gymnasium

from npgrad.base.errors import InputError
from npgrad.base.signatures import get_signature
from npgrad.envs.collector import Collector
from npgrad.envs.list_vector_env import ListVectorEnv
from npgrad.envs.registry import Env
from npgrad.envs.video import GifWriter


class RenderCallback(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Passes the result of `render` to `sink`, after each reset and step."""

    def __init__(self, env: Env, sink: Callable[[Any], None]) -> None:
        super().__init__(env)
        self._sink = sink

    def reset(self, **kwargs: Any) -> Any:
        return self._render_after(self.env.reset(**kwargs))

    def step(self, action: Any) -> Any:
        return self._render_after(self.env.step(action))

    def _render_after(self, result: Any) -> Any:
        try:
            self._sink(self.env.render())
        except NotImplementedError:
            raise InputError(f"{type(self.unwrapped).__name__} has no render method") from None
        return result


def select_render_mode(collector: Collector, needs_frames: bool) -> str | None:
    """Return the mode to render in, or None if the environment declares no suitable one."""
    declared_modes = _get_rendered_env(collector).metadata.get("render_modes", ())
    suitable = ["rgb_array"] if needs_frames else ["human", "ansi", "rgb_array"]
    return next((mode for mode in suitable if mode in declared_modes), None)


def bind_render_mode(source: Any, mode: str | None) -> Any:
    """Return `source` with `render_mode` bound to `mode`, if it is a callable that accepts it."""
    accepts_mode = callable(source) and "render_mode" in get_signature(source).parameters
    return partial(source, render_mode=mode) if mode and accepts_mode else source


@contextmanager
def enable_rendering(
    collector: Collector, mode: str | None, file: IO[bytes] | None
) -> Iterator[None]:
    """Write the collector's frames to the GIF `file`, or display them if `file` is None."""
    env: Any = _get_rendered_env(collector)
    video = GifWriter(file, env.metadata.get("render_fps") or 10) if file else None
    with ExitStack() as stack:
        if mode and env.render_mode is None:  # an instance that was created without a mode
            stack.callback(setattr, env.unwrapped, "render_mode", None)
            env.unwrapped.render_mode = mode
        if video:
            env = RenderCallback(env, video.add_frame)
        elif env.render_mode == "rgb_array":
            env = gymnasium.wrappers.HumanRendering(env)
        elif env.render_mode != "human":  # in that mode an environment renders by itself
            env = RenderCallback(env, _write_text)
        collector.env.envs = [env]  # type: ignore[attr-defined]
        yield
        if video:
            video.finish()


def _get_rendered_env(collector: Collector) -> Env:
    """Return the sub-environment to render."""
    if not isinstance(collector.env, ListVectorEnv):
        raise InputError(
            "env is a VectorEnv, which cannot be rendered; pass an id, a class or an Env"
        )
    return collector.env.envs[0]


def _write_text(text: Any) -> None:
    if isinstance(text, str):
        sys.stdout.write(f"{text}\n")
