import hydra
import pytest
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from workbench.sweeps.hydra.compose import CONF, Composer, literal

COMPOSER = Composer()


def expand(*overrides):
    composer = Composer()
    return composer.expand(composer.master(overrides, True), overrides)


@pytest.mark.parametrize(
    "overrides",
    [
        "algo=bc,iql optimizer=adam,sgd seed=range(2)",
        "optimizer=glob(*,exclude=adam*) optimizer.lr=sort(1e-2,1e-3) model.hidden=[8],[4,4]",
        "+extra=1,2 ++epochs=3 ~rerun name=n${extra} eval={episodes:1},{every:2}",
        "dataset=file dataset.path='a=b/é.npz',c.csv seed=${batch_size},1 batch_size=choice(8)",
    ],
)
def test_each_config_is_what_stock_hydra_composes(overrides):
    parser = OverridesParser.create(COMPOSER.loader)
    jobs = BasicSweeper.split_arguments(parser.parse_overrides(overrides.split()), None)[0]
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        stock = [OmegaConf.to_container(hydra.compose("config", job), resolve=True) for job in jobs]
    assert len(stock) > 3
    assert expand(*overrides.split()) == stock


def test_a_papers_defaults_yield_to_the_user():
    def settings(config):
        return config["batch_size"], config["model"]["hidden"], config["optimizer"]["lr"]

    assert list(map(settings, expand("algo=iql", "optimizer=adam,sgd"))) == [
        (256, [256, 256], lr) for lr in (3e-4, 1e-2)
    ]
    assert settings(*expand("batch_size=8", "model.hidden=[4]", "optimizer.lr=0.5", "algo=td3bc")) == (8, [4], 0.5)


def test_the_command_line_beats_an_experiments_axes():
    assert len(expand("+experiment=cartpole")) == 45
    assert len(expand("+experiment=cartpole", "seed=0")) == 9


@pytest.mark.parametrize("axes", [["seed=range(1000000000000)"], ["seed=range(101)", "epochs=shuffle(range(1,101))"]])
def test_a_huge_sweep_is_refused_unexpanded(axes):
    with pytest.raises(ValueError, match="max_runs="):
        expand(*axes)


@given(st.text("ab é=,'\"\\${}[]:", min_size=1))
def test_text_from_python_stays_text(text):
    overrides = [f"name={literal(text)}"]
    assert COMPOSER.expand(COMPOSER.master(overrides, True), overrides)[0]["name"] == text
