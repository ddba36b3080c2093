import hydra
import pytest
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from workbench.config.run import flatten
from workbench.sweeps.hydra.compose import Composer
from workbench.sweeps.hydra.grammar import literal
from workbench.sweeps.hydra.source import CONF

COMPOSER = Composer()


def expand(*overrides, composer=COMPOSER):
    return composer.expand(composer.master(overrides, True), overrides)


def values(configs, *keys):
    return [tuple(flatten(config).get(key) for key in keys) for config in configs]


@pytest.fixture
def experiments(tmp_path):
    """A composer that knows experiments with these contents."""

    def write(**files):
        (tmp_path / "experiment").mkdir()
        for name, text in files.items():
            (tmp_path / "experiment" / f"{name}.yaml").write_text(f"# @package _global_\n{text}")
        return Composer(str(tmp_path))

    return write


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


@pytest.mark.parametrize(
    ("overrides", "runs"),
    [
        ("algo=bc,iql algo.beta=1,3", [("bc", None), ("iql", 1), ("iql", 3)]),
        ("algo=bc,iql algo.beta=7", [("bc", None), ("iql", 7)]),
        ("algo.beta=1,3 algo=iql,bc", [(1, "iql"), (None, "bc"), (3, "iql")]),
        ("optimizer=adam,sgd optimizer.momentum=0,0.5", [("adam", None), ("sgd", 0), ("sgd", 0.5)]),
        ("model=custom,mlp model.factory=a:b model.activation=relu", [("a:b", "a:b", None), ("mlp", None, "relu")]),
    ],
)
def test_a_key_goes_to_the_choices_that_have_it(overrides, runs):
    keys = [text.partition("=")[0] for text in overrides.split()]
    assert values(expand(*overrides.split()), *(key if "." in key else f"{key}.name" for key in keys)) == runs


@pytest.mark.parametrize("overrides", ["algo=bc,td3bc algo.beta=1,3", "algo=bc,td3bc algo.beta=1", "algo.beta=1"])
def test_a_key_that_no_choice_has_is_refused(overrides):
    with pytest.raises(ValueError, match=r"Unknown key algo\.beta"):
        expand(*overrides.split())


def test_the_limit_counts_only_the_runs_that_there_are():
    overrides = ["algo=bc,iql,td3bc", "algo.beta=1,2,3", "algo.alpha=1,2"]
    assert len(expand(*overrides, "max_runs=6")) == 6
    with pytest.raises(ValueError, match="has 6 runs"):
        expand(*overrides, "max_runs=5")


def test_one_sweep_leaves_nothing_behind_for_the_next():
    expand("epochs=3,4")
    assert values(expand("seed=1"), "epochs") == [(10,)]


def test_each_experiment_has_its_own_axes(experiments):
    composer = experiments(
        a="name: a\nhydra: {sweeper: {params: {epochs: '1,2'}}}",
        b="name: b\nhydra: {sweeper: {params: {algo: 'bc,iql', algo.beta: '5,6'}}}",
        c="name: c",
    )
    assert values(expand("+experiment=a,b,c", composer=composer), "name", "epochs", "algo.beta") == [
        *[("a", 1, None), ("a", 2, None)],
        *[("b", 10, None), ("b", 10, 5), ("b", 10, 6)],
        ("c", 10, None),
    ]
    assert values(expand("+experiment=c,a", "epochs=7", composer=composer), "name", "epochs") == [("c", 7), ("a", 7)]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("hydra.run.dir=there", "output_dir="),
        ("hydra.sweep.dir=there", "output_dir="),
        ("hydra.sweep.subdir=${seed}", "output_dir="),
        ("hydra.output_subdir=there", "output_dir="),
        ("hydra.job.chdir=true", "working folder"),
        ("+hydra.job.env_set.A=1", "launcher"),
        ("+hydra.callbacks.mine._target_=a.b", "launcher"),
        ("output_dir=${hydra:runtime.output_dir}", "runs don't have"),
        ("output_dir=${hydra:run.dir}", "runs don't have"),
        ("name=n${hydra:job.nmu}", "has no value"),
        ("name=${hydra:job.num} hydra/launcher=joblib", "hydra.sweep.dir=logs"),
        ("+experiment=plain,elsewhere", "output_dir="),
        ("+experiment=plain,launched", "Run each alone"),
        ("dataset=./pendulum", "write dataset='./pendulum'"),
        ("dataset=cartpole,'./pendulum'", "To read a file or folder, write dataset="),
    ],
)
def test_what_would_be_ignored_is_refused(experiments, overrides, message, monkeypatch):
    monkeypatch.setattr(HydraConfig.instance(), "cfg", None)  # which another test's launcher may have left
    launched = "defaults: [{override /hydra/launcher: joblib}]"
    composer = experiments(plain="name: a", elsewhere="hydra: {run: {dir: there}}", launched=launched)
    with pytest.raises(ValueError, match=message):
        expand(*overrides.split(), composer=composer)


def test_a_run_knows_its_overrides_and_number(experiments):
    composer = experiments(a="name: ${hydra:job.override_dirname}")
    left_out = "hydra.job.config.override_dirname.exclude_keys=[experiment]"
    configs = expand(
        "+experiment=a", "optimizer=sgd", "epochs=1,2", "seed=${hydra:job.num}", left_out, composer=composer
    )
    assert values(configs, "name", "seed") == [("epochs=1,optimizer=sgd", 0), ("epochs=2,optimizer=sgd", 1)]
    assert values(expand("name=${hydra:job.override_dirname}", "seed=4"), "name") == [("seed=4",)]
    assert expand("name=${hydra:job.num}", "hydra/launcher=joblib", "hydra.sweep.dir=logs")[0]["name"] == 0


@pytest.mark.parametrize("default", ["null", "{}"])
def test_the_keys_of_an_open_dict_are_the_users(experiments, default):
    composer = experiments(a=f"dataset: {{env_kwargs: {default}}}\neval: {{metrics: {default}}}")

    def composed(override, key):
        return [value for (value,) in values(expand("+experiment=a", override, composer=composer), key)]

    assert composed("dataset.env_kwargs={g:2},{g:3}", "dataset.env_kwargs.g") == [2, 3]
    assert composed("+dataset.env_kwargs.g=2,5", "dataset.env_kwargs.g") == [2, 5]
    assert composed("dataset.env_kwargs.g=2,5", "dataset.env_kwargs.g") == [2, 5]
    assert composed("eval.metrics={name:'module:function'}", "eval.metrics.name") == ["module:function"]
    assert composed("dataset.env_kwargs={g:2},{m:3},null", "dataset.env_kwargs.g") == [2, None, None]


def test_push_ts_steps_each_add_to_the_last_and_end_at_the_experiment(configs):
    steps = configs("+experiment=pusht_steps", "dataset.path=x", "seed=0")
    assert [(step.head.head, step.model.chunk, step.model.history, step.optimizer.lr) for step in steps[:4]] == [
        ("deterministic", 1, 1, 3e-4),
        ("deterministic", 8, 1, 3e-4),
        ("flow", 8, 1, 3e-4),
        ("flow", 8, 2, 2e-3),
    ]
    (experiment,) = configs("+experiment=pusht", "dataset.path=x")
    assert (steps[-1].model, steps[-1].optimizer) == (experiment.model, experiment.optimizer)


@pytest.mark.parametrize(
    ("by_name", "by_choice"),
    [
        ("optimizer.name=sgd", "optimizer=sgd"),
        ("optimizer.name=adamw,sgd optimizer.momentum=0.5", "optimizer=adamw,sgd optimizer.momentum=0.5"),
        ("optimizer.lr=2 optimizer={name:'sgd',momentum:0,lr:1}", "optimizer=sgd optimizer.momentum=0 optimizer.lr=1"),
        ("algo.name=iql algo.beta=1", "algo=iql algo.beta=1"),
        ("algo=iql ++model.name=gru optimizer.name=sgd", "algo=iql model=gru optimizer=sgd"),
        ("dataset.name=pendulum", "dataset=pendulum"),
        ("+experiment=a", "algo=td3bc algo.alpha=1"),
    ],
)
def test_a_name_picks_the_choice_with_all_its_defaults(experiments, by_name, by_choice):
    composer = experiments(a="algo: {name: td3bc, alpha: 1}")
    assert expand(*by_name.split(), composer=composer) == expand(*by_choice.split())


def test_the_name_of_the_users_own_model_or_file_is_a_label():
    overrides = ["model=custom", "model.factory=a:b", "model.name=gru", "dataset=file", "dataset.path=x"]
    configs = expand(*overrides, "dataset.name=slalom")
    assert values(configs, "model.factory", "model.seq_len", "dataset.path") == [("a:b", None, "x")]


def test_another_hydra_application_is_left_alone(tmp_path):
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert values(expand("epochs=3", composer=Composer()), "epochs") == [(3,)]
        with pytest.raises(hydra.errors.MissingConfigException):
            hydra.compose("common_keys")
