from types import SimpleNamespace

import gymnasium

from workbench.sweeps.command import Command


def test_envs_are_made_again_with_their_arguments():
    envs = [gymnasium.make("Pendulum-v1", g=2.0), gymnasium.make("Pendulum-v1", max_episode_steps=7)]
    given = {}
    exec(Command([], {"dataset.env": envs}).text, {"wb": SimpleNamespace(sweep=given.update)})
    assert [(env.unwrapped.g, env.spec.max_episode_steps) for env in given["dataset.env"]] == [(2, 200), (10, 7)]


def test_each_object_that_cannot_be_imported_has_its_own_name():
    text = Command([], {"model": [lambda: 1, lambda: 2]}).text
    assert text == "# First define function, function_2 as before.\nwb.sweep(model=[function, function_2])"
