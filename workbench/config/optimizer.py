"""The `optimizer.*` keys. They have the names, and the meanings, that `torch.optim` gives them."""

from typing import Annotated, Literal

from workbench.config.values import BelowOne, Keys, NotNegative, Positive, described

Betas = Annotated[tuple[BelowOne, BelowOne], described("a list of 2, each a number of at least 0 and below 1")]

# The keys that only some optimizers have.
OWN_KEYS = {
    "adam": ("betas", "eps"),
    "adamw": ("betas", "eps"),
    "sgd": ("momentum",),
    "rmsprop": ("alpha", "eps", "momentum"),
}


class OptimizerConfig(Keys):
    name: Literal["adam", "adamw", "sgd", "rmsprop"]
    lr: Positive
    weight_decay: NotNegative = 0.0
    betas: Betas = (0.9, 0.999)
    eps: Positive = 1e-8
    momentum: BelowOne = 0.0
    alpha: BelowOne = 0.99

    def idle_keys(self) -> set[str]:
        others = {key for keys in OWN_KEYS.values() for key in keys} - set(OWN_KEYS[self.name])
        return self.model_fields_set & others
