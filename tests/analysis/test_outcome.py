from workbench.cli import main


def test_the_summary_and_the_picture_are_made_again_only_for_other_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    picture = tmp_path / "outputs/default/curves.png"

    def shown(*keys):
        assert main(["train", "-m", "epochs=1", "steps_per_epoch=1", "eval.episodes=0", *keys]) == 0
        return picture.stat().st_mtime_ns, capsys.readouterr().out

    first = shown("seed=0")
    assert shown("seed=0") == first
    whole = picture.read_bytes()
    picture.write_bytes(whole[:-500])
    assert (shown("seed=0")[1], picture.read_bytes()) == (first[1], whole)
    assert "Mean val_loss" in shown("seed=0", "objective=val_loss")[1]
    assert "2 runs" in shown("seed=0,1", "objective=val_loss")[1]
