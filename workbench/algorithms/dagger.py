"""DAgger: Ross, Gordon and Bagnell, "A Reduction of Imitation Learning and Structured Prediction to No-Regret Online
Learning", 2011. It is cloning, on data that grows by the expert's actions in the states that the clone itself meets."""

from workbench.algorithms import bc
from workbench.algorithms.learner import Gathering
from workbench.config.values import Code, Count


class Config(bc.Config):
    expert: Code
    episodes: Count

    @property
    def gathering(self) -> Gathering:
        return Gathering(self.expert, self.episodes)
