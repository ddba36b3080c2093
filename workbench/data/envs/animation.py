"""One episode of a policy, as a GIF."""

import base64
import html
import io
import math
import os
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

from workbench.data.envs import make_env, play

MAX_FRAMES, MAX_FPS = 200, 15
MAX_SIDE = 400  # pixels


@dataclass(frozen=True)
class Animation:
    env: str
    episode_return: float
    steps: int
    gif: bytes = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.gif)

    def _repr_html_(self) -> str:
        caption = html.escape(f"{self.env}: a return of {self.episode_return:.1f} in {self.steps} steps")
        image = f'<img alt="{caption}" src="data:image/gif;base64,{base64.b64encode(self.gif).decode()}">'
        return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def animate(env_id: str, policy: Any, seed: int = 0) -> Animation:
    """Play one episode and film it in real time. A long episode gets fewer frames a second."""
    from gymnasium.error import DependencyNotInstalled
    from PIL import Image

    frames, total = [], 0.0
    headless = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}  # or pygame looks for a screen and a speaker
    with patch.dict(os.environ, headless), closing(make_env(env_id, render_mode="rgb_array")) as env:
        fps = env.metadata.get("render_fps", 30)
        stride = math.ceil(fps / MAX_FPS)
        for step, (_, _, reward, *_) in enumerate(play(env, policy, seed)):
            total += reward
            if step % stride:
                continue
            try:
                frames.append(Image.fromarray(env.render()))
            except DependencyNotInstalled:
                raise ValueError(f"Drawing {env_id} needs pygame: pip install 'bc-workbench[notebooks]'.") from None
            except Exception as error:  # each OpenGL back end fails in its own way
                raise ValueError(
                    f"Can't draw {env_id}: {error}. With no display, MuJoCo needs MUJOCO_GL=egl."
                ) from error
            frames[-1].thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.BOX)
            if len(frames) > MAX_FRAMES:
                frames, stride = frames[::2], stride * 2
    first, *rest = (frame.quantize(64, Image.Quantize.FASTOCTREE) for frame in frames)
    first.save(gif := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=1000 * stride / fps, loop=0)
    return Animation(env_id, total, step + 1, gif.getvalue())
