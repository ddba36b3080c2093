import re

import matplotlib.pyplot as plt
import pytest

from workbench.analysis.results import Results
from workbench.analysis.views.report import write_report

MARKUP = "<script>alert(1)</script>"


def test_the_report_is_whole_self_contained_and_keeps_markup_as_text(records, tmp_path):
    axes = {"name": [MARKUP], "dataset": [MARKUP], "note": [MARKUP, "x"], "batch_size": [32, 64]}
    info = {"data.path": f"/data/{MARKUP}.npz", "command": f"workbench train -m {MARKUP}", "cwd": MARKUP}
    results = Results(records(axes, info=info) + records({**axes, "seed": [3]}, info=info, status="diverged"))
    write_report(results, out := tmp_path / "new" / "report.html")
    page = out.read_text("utf-8")
    for expected in ("/data/&lt;script", "32, 64", "tied", "The loss is &lt;nan&gt;.", "workbench train -m &lt;script"):
        assert expected in page
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 3
    assert not plt.get_fignums()


def test_a_sweep_where_all_failed_has_a_report(records, tmp_path):
    write_report(Results(records(status="failed")), tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8").count("The loss is") == 3


def test_a_folder_is_not_a_report(grid, tmp_path):
    with pytest.raises(ValueError, match="Name a file"):
        write_report(grid, tmp_path)
