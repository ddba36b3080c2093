"""`algo=custom`: a class of the user's own, with whatever keys it likes."""

from pydantic import ConfigDict

from workbench.algorithms.learner import AlgoConfig, Algorithm
from workbench.config.values import Code


class Config(AlgoConfig):
    model_config = ConfigDict(extra="allow")

    target: Code

    metrics = None

    @property
    def algorithm(self) -> type[Algorithm]:
        return self.target.value
