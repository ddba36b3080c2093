# Each target makes .venv and installs what it needs, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
EXTRAS := notebooks,mujoco,minari,zarr,excel,onnx,joblib,submitit,optuna,dev

.PHONY: sweep lab test

sweep: .venv/.core
	$(BIN)/workbench train +experiment=cartpole

lab: .venv/.notebooks
	$(BIN)/jupyter lab notebooks

# The tests start many interpreters side by side, so each keeps to one thread and reuses the others' bytecode.
test: .venv/.everything
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal --nbmake tests notebooks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.notebooks: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[notebooks]'
	touch $@ .venv/.core

# Most of what the extras bring is never imported, so it isn't compiled ahead.
.venv/.everything: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[$(EXTRAS)]'
	touch $@ .venv/.notebooks .venv/.core
