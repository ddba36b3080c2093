import pytest
import yaml

from workbench.cli import main
from workbench.config.defaults import defaults
from workbench.config.run import flatten


@pytest.mark.parametrize("choices", [("bc", "gru", "sgd"), ("iql", "mlp", "adam"), ("td3bc", "mlp", "rmsprop")])
def test_the_defaults_are_those_that_hydra_composes(choices, capsys):
    main(["train", "--cfg", "job", *map("{}={}".format, ("algo", "model", "optimizer"), choices)])
    composed = flatten(yaml.safe_load(capsys.readouterr().out))
    del composed["dataset.name"], composed["dataset.path"]
    assert defaults(*choices) == composed


def test_a_choice_of_the_users_own_brings_no_defaults():
    assert "model.hidden" not in defaults("iql", "../model/mlp", "adam")
