# Each target builds .venv if it must, then calls one command, which docs/development.md also gives.
PYTHON ?= python3
VENV := .venv
READY := $(VENV)/.ready

export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: demo test test-system retrain schedule

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet -c constraints.txt torch -e ".[dev]"
	touch $@

test: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/pytest -n 2

test-system: $(READY)
	$(VENV)/bin/pytest -m system -n 2 --dist loadfile
