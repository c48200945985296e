PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

# Expands to the interpreter $(1) if it runs and has the version in .python-version, and to nothing otherwise.
match_version = $(shell "$(1)" --version 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." && echo "$(1)")
PYTHON ?= $(or $(call match_version,python$(PYTHON_VERSION)),$(call match_version,python3),$(shell uv python find --system $(PYTHON_VERSION) 2>/dev/null))

.PHONY: reproduce install test benchmark rebuild-venv

reproduce: install
	$(BIN)/conspec figure 2c seeds=3

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=src:envs $(BIN)/lint-imports --no-cache
	$(BIN)/pytest --numprocesses 2

benchmark: .venv/installed-benchmark
	$(BIN)/python scripts/benchmark.py
	$(BIN)/python scripts/benchmark_commands.py

# The phony prerequisite replaces a .venv that another Python version created.
.venv/pyvenv.cfg: $(if $(and $(call match_version,$(BIN)/python),$(wildcard $(BIN)/pip)),,rebuild-venv)
	$(if $(call match_version,$(PYTHON)),,$(error Python $(PYTHON_VERSION) was not found. Install it, for example with `uv python install $(PYTHON_VERSION)`, or pass PYTHON=/path/to/python$(PYTHON_VERSION)))
	"$(PYTHON)" -m venv --clear .venv

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) '.[dev,atari,sb3,slurm,tensorboard,unity,wandb]'
	@# The tests compare with rliable.metrics, which needs only SciPy. rliable's other modules do not import with pandas 3.
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps rliable
	touch $@

.venv/installed-benchmark: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) '.[atari,benchmark]'
	touch $@
