PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# The tests' programs include some that Debian keeps in /usr/sbin.
export PATH := $(CURDIR)/$(BIN):$(PATH):/usr/sbin:/sbin
# Without bytecode, each run of an editable install compiles the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo setup test lint lint-fix benchmarks constraints

demo: .venv/.runtime
	$(BIN)/osdc demo

setup: .venv/.development

# Many tests wait for a real program, so four workers keep two cores busy.
test: lint
	scripts/install-test-packages.sh
	$(BIN)/python scripts/prepare_tests.py
	$(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder --cov --cov-report=
	$(BIN)/python scripts/check_coverage.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/lint_shell.py

lint-fix: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

benchmarks: setup
	@status=0; for script in benchmarks/[!_]*.py; do \
		echo "== $$script"; $(BIN)/python $$script || status=1; done; exit $$status

# Pin what is installed now. Run it after upgrading packages in .venv.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

.venv/.runtime: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e .
	touch $@

.venv/.development: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/.runtime
