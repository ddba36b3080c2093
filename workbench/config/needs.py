"""What an algorithm, a network or a head asks of the data, and of the rest of its run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    """The planner checks these before anything trains, so that nothing has to test for a part's name."""

    continuous_actions: bool = False
    discrete_actions: bool = False
    episodes: bool = False
    # Rewards and next observations, a step at a time. The policy then gives one action within the data's range.
    transitions: bool = False
    varied_returns: bool = False
    vectors: bool = False  # an observation as one vector, so an image is read as its pixels
