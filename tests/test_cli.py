import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import workbench as wb
from workbench.cli import main


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.onnx
def test_from_collecting_to_a_report_and_back(capsys):
    def run(*argv):
        assert main(argv) == 0
        return capsys.readouterr().out

    assert "10 episodes" in run("collect", "cartpole", "--episodes", "10", "--out", "mes démos=1.npz")
    assert json.loads(run("inspect", "mes démos=1.npz", "--json"))["mean_return"] == 500
    table = run("train", "dataset=file", "dataset.path='mes démos=1.npz'", "-m", "seed=0,1", "epochs=1")
    assert "verdict" in table
    assert Path("outputs/default/curves.png").read_bytes().startswith(b"\x89PNG")
    best = wb.load_results("outputs/default").best()
    assert best.config["dataset"]["name"] == "mes démos=1"
    assert "2 episodes from seed 2000000000" in run("eval", str(best.path), "--episodes", "2")
    run("collect", str(best.path), "--episodes", "3", "--out", "clone.npz")
    assert wb.load_dataset("clone.npz").num_episodes == 3
    run("report", "outputs/default", "--out", "report.html")
    assert "workbench train dataset=file" in Path("report.html").read_text("utf-8")
    run("export", str(best.path))
    assert Path("policy.onnx").stat().st_size > 10_000


def test_a_users_own_dataset_configs_are_an_axis(demos, controls):
    Path("mine/dataset").mkdir(parents=True)
    for name, data in {"first": demos, "second": controls}.items():
        data.save(f"{name}.npz")
        Path(f"mine/dataset/{name}.yaml").write_text(f"path: {name}.npz")
    assert main(["train", "-m", "--config-dir", "mine", "dataset=first,second", "epochs=1"]) == 0
    assert set(wb.load_results("outputs/default").runs.dataset) == {"first", "second"}


def test_showing_the_config_trains_nothing(capsys):
    assert main(["train", "algo=iql", "--cfg", "job", "--resolve"]) == 0
    assert "batch_size: 256" in capsys.readouterr().out
    assert not Path("outputs").exists()


def test_divergence_shows_in_the_exit_status(capsys):
    assert main(["train", "-m", "dataset=pendulum", "optimizer=sgd", "optimizer.lr=1e9,1e-2", "epochs=1"]) == 1
    assert "1 of 2 runs diverged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("train dataset=file dataset.path=missing.npz", "missing.npz"),
        ("train dataset=file dataset.path=é=1.npz", "\"dataset.path='é=1.npz'\""),
        ("train optimizer=[adam,sgd]", "drop the brackets"),
        ("train hydra/launcher=submitit_absent", "bc-workbench[submitit]"),
        ("collect cartpole --env Pendulum-v1 --out a.npz", "doesn't fit"),
        ("train seed=0,1", "--multirun"),
        ("train --config-dir nowhere", "nowhere"),
        ("eval nowhere", "nowhere"),
        ("report nowhere", "nowhere"),
    ],
)
def test_a_mistake_is_a_message_on_standard_error(capsys, argv, message):
    assert main(argv.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("outputs").exists()


def test_looking_at_data_and_results_needs_no_torch(sweep, tmp_path):
    sweep(seed=[0, 1])
    script = (
        "import sys, workbench as wb; wb.load_dataset('cartpole'); results = wb.load_results('default');"
        "results.plot(); results.compare('loss'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


def test_the_wheel_carries_the_configs(tmp_path):
    checkout = Path(__file__).parents[1]
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=checkout, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    command = [sys.executable, "-m", "workbench", "train", "--info", "searchpath", "algo=iql"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert str(tmp_path / "workbench" / "conf") in shown.stdout


def test_the_whole_env_and_the_parts_can_be_named_in_a_shell(capsys):
    light = ["--env-kwargs", "{g: 2e0, max_episode_steps: 5}"]
    assert main(["collect", "pendulum", "--episodes", "1", "--out", "a.npz", *light]) == 0
    data = wb.load_dataset("a.npz")
    assert (len(data), data.env_source.make().unwrapped.g) == (5, 2)

    Path("b.csv").write_text('x,y,state,action_0,action_1\n1,2,"[3, 4, 5]",0,1\n2,3,"[4, 5, 6]",1,1\n')
    capsys.readouterr()
    main(["inspect", "b.csv", "--env", "own_envs:reach", "--observations", "pos=x,pos=y,goal=state[1:]"])
    assert "pos (2), goal (2)" in capsys.readouterr().out
    main(["inspect", "b.csv", "--action-kind", "multi", "--json"])
    assert json.loads(capsys.readouterr().out)["action_kind"] == "multi"
    for wrong in ("g=2", "{g:2}", "{g: [", "3"):
        with pytest.raises(SystemExit):
            main(["inspect", "a.npz", "--env-kwargs", wrong])
        assert "expected names and values" in capsys.readouterr().err


def test_train_names_its_best_run_and_advice_is_in_the_commands_own_spelling(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("x,push\n" + "0.5,1\n-0.5,0\n" * 20)
    read = ["train", "-m", "dataset=file", "dataset.path=log.csv", "optimizer.lr=1e-9,0.01"]
    for words, advice in [
        (["inspect", "log.csv"], "as --actions A,B"),
        (read, 'as "dataset.actions=[...]"'),
        (["train", "log.csv"], "dataset=file dataset.path=log.csv"),
        (["train", "dataset=log.csv"], "dataset=file dataset.path=log.csv"),
    ]:
        assert main(words) == 2
        assert advice in capsys.readouterr().err
    for _ in range(2):  # the second time, the summary is reused
        assert main([*read, "dataset.actions=[push]"]) == 0
        assert f"Best run: {wb.load_results('outputs/default').best().path}\n" in capsys.readouterr().out


def test_columns_with_spaces_between_them_get_a_hint(capsys):
    with pytest.raises(SystemExit):
        main(["inspect", "demos.csv", "--actions", "left", "right"])
    assert "unrecognized arguments: right. Separate several columns with commas" in capsys.readouterr().err
