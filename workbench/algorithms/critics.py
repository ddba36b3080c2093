"""The pair of action-value functions that the offline RL algorithms share."""

import torch
from torch import Tensor

from workbench.algorithms.learner import Learner


def td_target(rewards: Tensor, dones: Tensor, next_values: Tensor, discount: float) -> Tensor:
    """The reward, and what follows unless the episode terminated. A time limit keeps the bootstrap."""
    return rewards + discount * (1 - dones) * next_values


def critic_loss(values: Tensor, targets: Tensor) -> Tensor:
    """Each critic's mean squared error, added up. [critics, ..., batch], [..., batch] -> [...]."""
    return (values - targets).square().mean(dim=-1).sum(dim=0)


class TwinCritics:
    """Two critics, each with a target copy that trails it. Values are [runs, batch]."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.online = [learner.network(learner.obs_dim + learner.action_dim, 1) for _ in range(2)]
        self.targets = [learner.target(critic) for critic in self.online]

    def first(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.online[0](torch.cat([observations, actions], dim=-1)).squeeze(-1)

    @torch.no_grad()
    def cautious(self, observations: Tensor, actions: Tensor) -> Tensor:
        """The lower of the target copies' values."""
        inputs = torch.cat([observations, actions], dim=-1)
        return torch.minimum(*(critic(inputs) for critic in self.targets)).squeeze(-1)

    def regress(self, observations: Tensor, actions: Tensor, targets: Tensor) -> dict[str, Tensor]:
        inputs = torch.cat([observations, actions], dim=-1)
        values = torch.stack([critic(inputs).squeeze(-1) for critic in self.online])
        loss = critic_loss(values, targets)
        self.learner.minimise(loss, *self.online)
        return {"critic_loss": loss, "q_mean": values[0].detach().mean(dim=-1)}

    def follow(self, rate: float) -> None:
        for target, critic in zip(self.targets, self.online, strict=True):
            self.learner.follow(target, critic, rate)
