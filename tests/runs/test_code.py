import functools
import sys
import threading

import numpy as np
import pytest
import torch

from workbench.runs.code import fingerprint

CELL = """
import dataclasses
from torch import nn
WIDTH = 8
@dataclasses.dataclass
class Options:
    gain: float = 1.5
def activation():
    return nn.Tanh()
class Net(nn.Module):
    depth = 2
    def __init__(self, inputs, outputs, bias=True):
        super().__init__()
        self.layers = nn.Sequential(*[nn.Linear(inputs, WIDTH, bias) for _ in range(self.depth)], activation())
    @staticmethod
    def scale(x):
        return x * Options().gain * 3
    def forward(self, x):
        return self.scale(self.layers(x))
def factory(inputs, outputs):
    return Net(inputs, outputs)
"""


def from_cell(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return fingerprint(namespace["factory"])


def test_running_a_cell_again_or_commenting_it_changes_nothing():
    assert from_cell(CELL) is not None
    assert from_cell(CELL) == from_cell("# a note\n\nUNRELATED = 1" + CELL)


@pytest.mark.parametrize(
    ("old", "new"),
    [("= 8", "= 9"), ("Tanh", "ReLU"), ("= 2", "= 3"), ("True", "False"), ("* 3", "+ 3"), ("1.5", "2.5")],
)
def test_any_change_that_the_code_can_reach_counts(old, new):
    assert from_cell(CELL.replace(old, new)) not in (None, from_cell(CELL))


@pytest.mark.parametrize("make", [float, np.float32, lambda x: np.full(5000, x), torch.tensor, lambda x: {"a": [x]}])
def test_captured_values_count(make):
    def closure(value):
        return lambda: value

    for wrap in (closure, lambda value: functools.partial(max, value), lambda value: torch.no_grad()(closure(value))):
        one, again, two = (fingerprint(wrap(make(x))) for x in (1.0, 1.0, 2.0))
        assert one == again
        assert one is None or one != two
    assert fingerprint(closure(make(1.0))) is not None


def test_a_library_loss_object_counts_with_its_settings():
    one, again, two = (fingerprint(torch.nn.CrossEntropyLoss(label_smoothing=x)) for x in (0.1, 0.1, 0.2))
    assert one == again != two


def test_the_users_other_modules_count(tmp_path, monkeypatch):
    (tmp_path / "my_settings.py").write_text("WIDTH = 1")
    monkeypatch.syspath_prepend(tmp_path)
    cell = "import my_settings\nfactory = lambda: my_settings.WIDTH"
    before = from_cell(cell)
    sys.modules["my_settings"].WIDTH = 2
    assert from_cell(cell) not in (None, before)
    assert from_cell("def factory():\n from my_settings import WIDTH") is None


def test_a_function_that_borrows_a_librarys_name_is_still_the_users():
    def scaled(factor):
        return functools.wraps(torch.nn.functional.cross_entropy)(lambda *arguments: factor)

    assert fingerprint(scaled(1)) != fingerprint(scaled(9))


@pytest.mark.parametrize(
    "cell",
    [
        "import numpy as np\nfactory = lambda: np.genfromtxt('w.txt')",
        "from numpy import loadtxt as weights\nfactory = lambda: weights('w.txt')",
        "from safetensors.torch import load_file\nfactory = lambda: load_file('w')",
        "import sys\nfactory = lambda: sys.argv[1]",
    ],
)
def test_code_that_reads_from_outside_has_no_fingerprint(cell):
    assert from_cell(cell) is None


def test_what_cannot_be_followed_has_no_fingerprint():
    lock = threading.Lock()
    assert fingerprint(lambda: lock) is None
    assert fingerprint(lambda: torch.load("weights.pt")) is None
    assert from_cell("import os\nfactory = lambda: os.environ['WIDTH']") is None
