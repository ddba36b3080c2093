from types import SimpleNamespace
from unittest.mock import Mock

import IPython.display
import pytest

from workbench.analysis.live import LiveCurves, frame
from workbench.analysis.results import Results


@pytest.fixture
def display(monkeypatch):
    monkeypatch.setattr(IPython, "get_ipython", lambda: SimpleNamespace(kernel=None))
    monkeypatch.setattr(IPython.display, "display", Mock())
    return IPython.display.display


def test_outside_a_kernel_nothing_is_loaded():
    load = Mock()
    live = LiveCurves(clock=iter(range(0, 1000, 100)).__next__)
    live.update(load)
    live.close()
    load.assert_not_called()


def test_frames_share_one_output_and_take_a_twentieth_of_the_time(display, grid):
    time = SimpleNamespace(now=0.0, drawing=0.0)

    def load():
        time.now, time.drawing = time.now + 0.25, time.drawing + 0.25
        return grid

    live = LiveCurves(clock=lambda: time.now)
    while time.now < 60:
        time.now += 0.2
        live.update(load)
    assert 0.04 < time.drawing / time.now <= 0.05
    assert display.call_count == 1
    assert display.return_value.update.call_count == time.drawing / 0.25 - 1
    live.close()
    display.return_value.update.assert_called_with({"text/plain": ""}, raw=True)


def test_nothing_is_shown_until_there_is_an_epoch(display, records):
    live = LiveCurves(clock=iter([0, 100, 100, 200, 200]).__next__)
    live.update(lambda: Results([]))
    live.update(lambda: Results(records(status="running", epochs=1)))
    display.assert_not_called()


def test_a_frame_has_a_line_a_setting_and_metric(records):
    page = frame(Results(records({"note": ["<b>", "x"]}, status="running")).curves())
    assert (page.count("<svg"), page.count("<title>note=&lt;b&gt;</title>")) == (3, 3)
    assert "<b>" not in page
