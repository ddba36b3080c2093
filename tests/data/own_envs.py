"""Small envs of the kinds that users write."""

import gymnasium
import numpy as np
from gymnasium import spaces


def box(*shape):
    return spaces.Box(-9, 9, shape)


class Reach(gymnasium.Env):
    """Move a point to a goal. Its keys are not in sorted order, and it writes into the arrays that it has given."""

    observation_space = spaces.Dict([("pos", box(2)), ("goal", box(2))])
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, speed=1.0):
        self.speed = speed

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = {"pos": np.zeros(2, np.float32), "goal": self.np_random.uniform(-4, 4, 2).astype(np.float32)}
        return self.state, {"success": True}

    def step(self, action):
        self.state["pos"] += self.speed * action
        distance = float(np.abs(self.state["goal"] - self.state["pos"]).max())
        return self.state, -distance, False, False, {"success": distance < 0.01, "distance": distance}


def reach(steps=3):
    return gymnasium.wrappers.TimeLimit(Reach(), steps)


def towards_goal(observation):
    return observation["goal"] - observation["pos"]


class Samples(gymnasium.Env):
    """Shows three samples of any space, checks the actions that it gets, and pays their sum."""

    def __init__(self, observation_space=None, action_space=None):
        self.observation_space = box(1) if observation_space is None else observation_space
        self.action_space = spaces.Discrete(2) if action_space is None else action_space

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.steps += 1
        return self.observation_space.sample(), np.sum(action), self.steps == 3, False, {}


class Spot(gymnasium.Env):
    """Walk to a spot that only the camera shows. The reward is 1 on arriving."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, side=8, render_mode=None):
        self.side, self.render_mode = side, render_mode
        pixels, position = spaces.Box(0, 255, (side, side, 3), np.uint8), spaces.Box(-9, 9, (2,))
        self.observation_space = spaces.Dict(pixels=pixels, position=position)
        self.action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.corner, self.position, self.steps = self.np_random.integers(2, size=2), np.zeros(2, np.float32), 0
        return {"pixels": self.render(), "position": self.position}, {}

    def step(self, action):
        self.position, self.steps = np.float32(self.position + action / 4), self.steps + 1
        arrived = bool(np.abs(self.position - (2 * self.corner - 1)).max() < 0.3)
        observation = {"pixels": self.render(), "position": self.position}
        return observation, float(arrived), arrived, self.steps == 6, {"success": arrived}

    def render(self):
        pixels = np.zeros((self.side, self.side, 3), np.uint8)
        top, left = self.corner * (self.side - 3)
        pixels[top : top + 3, left : left + 3] = 200
        return pixels


def towards_spot(observation):
    place = np.argwhere(observation["pixels"][..., 0]).mean(axis=0)
    return np.sign(place - (len(observation["pixels"]) - 1) / 2).astype(np.float32)
