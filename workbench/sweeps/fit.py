"""Whether a run's parts get what they need: from the data, from each other, and from this machine."""

import numpy as np

from workbench.config.needs import Needs
from workbench.data.episodes import Episodes
from workbench.engines.recipe import Recipe


def check_fit(recipe: Recipe, train: Episodes) -> None:
    """Refuse a run that its training split can't serve."""
    algo, model, head = f"algo={recipe.algo.name}", f"model={recipe.model.name}", f"model.head={recipe.head.head}"
    name = recipe.dataset.name
    if recipe.model.inputs and max(recipe.model.inputs) >= train.obs_dim:
        raise ValueError(
            f"model.inputs={list(recipe.model.inputs)}, but {name}'s observation has indices 0 to {train.obs_dim - 1}."
        )
    if lack := _lack(recipe.head.needs, train, name):
        raise ValueError(f"{head} {lack}. model.head=deterministic works here.")
    if lack := _lack(recipe.model.needs, train, name):
        raise ValueError(f"{model} {lack}. Add episode ids or done flags.")
    if lack := _lack(recipe.algo.needs, train, name):
        raise ValueError(f"{algo} {lack}. algo=bc works here.")

    if recipe.algo.needs.transitions:
        if not recipe.model.window.is_one_step:
            raise ValueError(
                f"{algo} learns from single transitions, so it can't train a model with memory. algo=bc works here."
            )
        if not recipe.head.can_be_bounded:
            raise ValueError(f"{algo} has no use for {head}. algo=bc works here.")


def _lack(needs: Needs, data: Episodes, name: str) -> str | None:
    """The first need that the data doesn't meet, in words."""
    if needs.continuous_actions and data.discrete:
        return f"needs continuous actions, and {name}'s are discrete"
    if needs.episodes and not data.num_episodes:
        return f"needs episodes, and {name} is bare pairs"
    if needs.transitions and data.rewards is None:
        return f"needs rewards, and {name} has none"
    if needs.transitions and not data.num_episodes and data.successors is None:
        return f"needs episodes or next observations, and {name} has neither"
    if needs.transitions and not (data.terminated.any() or data.successors is not None or data.lengths.max() > 1):
        return f"needs next observations, and each of {name}'s episodes is cut after one step"
    if needs.varied_returns and not (len(data.returns) and np.ptp(data.returns)):
        return "can't scale rewards by the range of the returns, which is 0"
    return None


def check_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    count = torch.cuda.device_count()
    if int(device.partition(":")[2] or 0) >= count:
        raise ValueError(f"device={device}, but torch finds {count or 'no'} GPU here. Use device=cpu.")
