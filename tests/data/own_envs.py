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
