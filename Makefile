# Each target builds .venv if it must, then calls one command, which docs/development.md also gives.
PYTHON ?= python3
VENV := .venv
READY := $(VENV)/.ready

export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: demo gpu site test test-system test-pandas2 retrain schedule

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet -c constraints.txt torch -e ".[dev]"
	touch $@

demo: $(READY)
	$(VENV)/bin/python -m pipeline.demo

gpu: $(READY)
	$(VENV)/bin/python -m pipeline.gpu

site: $(READY)
	$(VENV)/bin/mkdocs build --strict

test: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/pytest -n 2

# Prefect keeps the server address that it first saw, so each group that runs flows gets a process of its own.
test-system: $(READY)
	$(VENV)/bin/pytest -m system tests/ops
	$(VENV)/bin/pytest -m system tests/pipeline/test_stages.py
	$(VENV)/bin/pytest -m system --ignore tests/ops --ignore tests/pipeline/test_stages.py

# statsforecast and gluonts need pandas below 3. This environment takes all else, torch above all, from the main one.
OLDER := .venv-pandas2
SITE := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

$(OLDER)/.ready: $(READY)
	$(PYTHON) -m venv $(OLDER)
	$(VENV)/bin/python $(SITE) > "$$($(OLDER)/bin/python $(SITE))/main.pth"
	$(OLDER)/bin/python -m pip install --quiet "pandas==2.3.*" statsforecast==2.1.1 gluonts==0.17.0 -e .
	$(OLDER)/bin/python -c "import gluonts, ssol, statsforecast"
	touch $@

test-pandas2: $(OLDER)/.ready
	$(OLDER)/bin/python -m pytest -n 2 tests/tables tests/model

# What the user gives reaches ssol through the environment, unexpanded, so neither make nor the shell acts on it.
GIVEN := DATA HORIZON NAME OUT EFFORT DASK CRON TIMEZONE REPRO
unexport $(GIVEN)
$(foreach name,$(GIVEN),$(eval retrain schedule: export GIVEN_$(name) := $$(value $(name))))
flag = $${GIVEN_$(1):+"--$(2)=$$GIVEN_$(1)"}
FEED = $(call flag,HORIZON,horizon) $(call flag,NAME,name) $(call flag,OUT,out) $(call flag,EFFORT,effort) \
	$(call flag,DASK,dask) $${GIVEN_DATA:+-- "$$GIVEN_DATA"}

retrain: $(READY)
	@exec $(VENV)/bin/ssol retrain $(FEED)

schedule: $(READY)
	@exec $(VENV)/bin/ssol schedule $(call flag,CRON,cron) $(call flag,TIMEZONE,cron-timezone) \
		$${GIVEN_REPRO:+--repro} $(FEED)
