PYTHON ?= python3
NEWEST ?= 3.15
TESTS ?= not slow
BIN := .venv/bin

.PHONY: demo test test-all quick versions lint docs

demo: .venv/installed
	$(BIN)/holdsup run examples/smooth_activation.py

test: .venv/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not long"

test-all: .venv/installed-examples
	$(BIN)/pytest -n auto --maxprocesses 4

quick: .venv/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow"

# The quick tests on the lowest version of every dependency, and on the newest Python with the newest.
versions: .venv/installed-dev
	$(BIN)/uv venv --clear --python 3.11 .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct -e '.[all]'
	$(BIN)/uv pip install --quiet --python .venv/lowest -e '.[dev]'
	$(BIN)/uv venv --clear --python $(NEWEST) .venv/newest
	$(BIN)/uv pip install --quiet --python .venv/newest -e '.[dev]'
	.venv/lowest/bin/pytest -n auto --maxprocesses 4 -m "$(TESTS)"
	.venv/newest/bin/pytest -n auto --maxprocesses 4 -m "$(TESTS)"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python docs/reference/generate.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[torch]'
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed

.venv/installed-examples: .venv/installed-dev examples/projects/requirements.txt
	$(BIN)/pip install --quiet -c constraints.txt -r examples/projects/requirements.txt
	touch $@
