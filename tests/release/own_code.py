"""The user's own model, loss and algorithm behind three of the runs in format_1/learners."""

from torch import nn


def model(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Linear(3, outputs))


def loss(outputs, actions):
    return (outputs - actions).abs().mean(dim=-1)


class Algorithm:
    def __init__(self, learner):
        self.learner = learner

    def update(self, batch):
        learner = self.learner
        loss = learner.head.loss(learner.policy(batch.observations), batch.actions).mean(dim=-1)
        learner.minimise(loss, learner.policy)
        return {"loss": loss}
