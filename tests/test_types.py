import ast
from pathlib import Path

import workbench as wb


def test_an_editor_sees_every_public_name():
    stub = ast.parse(Path(wb.__file__).with_suffix(".pyi").read_text("utf-8"))
    exported = {name.asname for line in stub.body if isinstance(line, ast.ImportFrom) for name in line.names}
    assert exported == set(wb.__all__)
    assert all(getattr(wb, name).__name__ == name for name in exported)
