# Each target builds .venv if it must, then calls one command, which docs/development.md also gives.
PYTHON ?= python3
VENV := .venv
READY := $(VENV)/.ready
SYSTEM := test-ops test-dvc test-others

export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: demo results gpu site test test-system $(SYSTEM) test-pandas2 retrain schedule

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet -c constraints.txt torch -e ".[dev]"
	touch $@

demo: $(READY)
	$(VENV)/bin/python -m pipeline.demo

results: $(READY)
	$(VENV)/bin/python -m pipeline.available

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
	$(MAKE) --jobs --keep-going --output-sync $(SYSTEM)

test-ops: $(READY)
	$(VENV)/bin/pytest -m system tests/ops

test-dvc: $(READY)
	$(VENV)/bin/pytest -m system tests/pipeline/test_dvc.py

test-others: $(READY)
	$(VENV)/bin/pytest -m system --ignore tests/ops --ignore tests/pipeline/test_dvc.py

# The lower bound of each dependency, and statsforecast and gluonts, which need pandas below 3.
# This environment takes all else, torch above all, from the main one.
OLDER := .venv-pandas2
SITE := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

$(OLDER)/.ready: $(READY) .ci/lowest.py
	$(PYTHON) -m venv --clear --without-pip $(OLDER)
	$(VENV)/bin/python $(SITE) > "$$($(OLDER)/bin/python $(SITE))/main.pth"
	$(VENV)/bin/python .ci/lowest.py > $(OLDER)/lowest.txt
	$(OLDER)/bin/python -m pip install --quiet --no-warn-conflicts -r $(OLDER)/lowest.txt \
		statsforecast==2.1.1 gluonts==0.17.0 -e .
	$(OLDER)/bin/python -c "import gluonts, ssol, statsforecast"
	touch $@

# The reader, and the least that reaches each other dependency. tests/report has the one fit.
test-pandas2: $(OLDER)/.ready
	$(OLDER)/bin/python -m pytest tests/tables tests/report tests/nets/test_bases.py \
		tests/model/test_special_days.py tests/model/test_storage.py tests/adapters/test_gluonts.py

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
