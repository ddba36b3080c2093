"""What a policy takes and gives, as `run.json` keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.data.episodes import Episodes
from workbench.data.windows import Window
from workbench.models.choices import head_config
from workbench.models.heads.head import Actions, Head, HeadConfig


@dataclass(frozen=True)
class Signature:
    obs_dim: int
    head: str  # "categorical", "bounded", or else `model.head`
    head_keys: dict[str, Any]  # the head's config
    size: int  # the number of discrete actions, or the dimension of a continuous one
    seq_len: int | None
    labels: list[Any] | None
    env: str | None

    @property
    def window(self) -> Window:
        return Window(self.seq_len, sequence=True) if self.seq_len else Window()

    @property
    def actions(self) -> Actions:
        if self.head == "categorical":
            return Actions("categorical", self.size)
        return Actions("bounded" if self.head == "bounded" else "continuous", self.size)

    def make_head(self) -> Head:
        return head_config(self.head_keys).build(self.actions)


def make_signature(data: Episodes, head: HeadConfig, window: Window, bounded: bool) -> Signature:
    return Signature(
        obs_dim=data.obs_dim,
        head="categorical" if data.discrete else "bounded" if bounded else head.head,
        head_keys=head.model_dump(),
        size=data.num_actions or data.action_dim,
        seq_len=window.history if window.sequence else None,
        labels=list(data.action_labels) if data.action_labels else None,
        env=data.env,
    )


def read_signature(stored: Mapping[str, Any]) -> Signature:
    fields = dict(stored)
    if "modes" in fields:  # format 1, whose only other head was the mixture
        head = "gmm" if fields["head"] == "gmm" else "deterministic"
        fields["head_keys"] = {"head": head, "modes": fields.pop("modes")}
    return Signature(**fields)
