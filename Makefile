PYTHON ?= python3
PORT ?= 3000
BIN := .venv/bin

export DAGSTER_HOME := $(CURDIR)/dagster_home
export DAGSTER_DISABLE_TELEMETRY := 1
export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: setup demo bank dev test lint tools flights bench crashes model lock

setup: .venv/.installed

.venv/.installed: pyproject.toml requirements/dev.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info[:2] <= (3, 13) or sys.exit("This needs Python 3.11 to 3.13: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements/dev.txt --editable .
	$(BIN)/python -m compileall -q filedge_dagster
	touch $@

demo: setup
	@$(BIN)/python examples/shop/demo.py

bank: setup
	@$(BIN)/python examples/bank/demo.py

dev: setup
	$(BIN)/python examples/shop/land.py
	$(BIN)/dagster dev --python-file definitions.py --port $(PORT)

test: setup
	env -u DAGSTER_HOME -u FILEDGE_PROJECT $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers and servers that some tests and the benchmarks need, apart from Debian's.
tools: .tools/peers/.installed .tools/emulators/.installed .tools/conda/.installed .tools/bigquery/.installed
tools: .tools/azurite/.installed

.tools/peers/.installed .tools/emulators/.installed: .tools/%/.installed: requirements/%.txt
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-deps --requirement $<
	touch $@

.tools/conda/.installed: requirements/conda.txt requirements/exquisite.txt
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/conda --channel conda-forge --file $<
	.tools/conda/bin/pip install --quiet --requirement requirements/exquisite.txt
	touch $@

# The BigQuery emulator needs Python 3.13, which the conda environment has.
.tools/bigquery/.installed: requirements/bigquery.txt .tools/conda/.installed
	test -x $(@D)/bin/pip || .tools/conda/bin/python -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-deps --requirement $<
	touch $@

.tools/node/.installed: requirements/node.txt
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/node --channel conda-forge --file $<
	touch $@

.tools/azurite/.installed: requirements/azurite/package-lock.json .tools/node/.installed
	mkdir -p $(@D)
	cp $(<D)/package.json $< $(@D)
	cd $(@D) && PATH="$(CURDIR)/.tools/node/bin:$$PATH" npm ci --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

flights: setup
	@$(BIN)/python examples/flights/load.py

bench: setup .tools/peers/.installed
	env -u DAGSTER_HOME $(BIN)/python -m benchmarks $(ARGS)

crashes: setup tools
	$(BIN)/python -m benchmarks.crashes $(ARGS)

model: setup
	$(BIN)/python -m tests.model $(ARGS)

LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

lock: setup
	$(LOCK) pyproject.toml --all-extras --group dev --output-file requirements/dev.txt
	$(LOCK) requirements/peers.in --output-file requirements/peers.txt
	$(LOCK) requirements/emulators.in --output-file requirements/emulators.txt
	$(subst 3.11,3.13,$(LOCK)) requirements/bigquery.in --output-file requirements/bigquery.txt
