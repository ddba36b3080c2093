import importlib

import pytest
from numba.core import caching

from workbench.engines.compiled import jit

SOURCE = "def make(source):\n    return lambda value: value + source\n"


@pytest.fixture
def make(tmp_path, monkeypatch, request):
    name = request.node.name
    (tmp_path / f"{name}.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path / "cache"))
    return lambda source: jit.compile_for(importlib.import_module(name).make(source), 0)


def test_it_says_so_when_it_compiles_which_is_once_for_each_source(make, capsys):
    told = [(make(source)(10), capsys.readouterr().err.count("Compiling")) for source in (1, 1, 2)]
    assert told == [(11, 1), (11, 0), (12, 1)]


def test_it_works_where_nothing_can_be_written(make, monkeypatch, tmp_path):
    def read_only(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert make(1)(10) == 11
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_damaged_cache_is_compiled_again(make, tmp_path, capsys):
    make(1)
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:20])
    assert make(1)(10) == make(1)(10) == 11
    assert capsys.readouterr().err.count("Compiling") == 2
