PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(shell find helpful -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' -o -name '*.h')

.PHONY: demo docs test

demo: .venv/installed
	$(BIN)/helpful demo $(if $(REVIEWS),"$(REVIEWS)")

docs: .venv/installed-test
	$(BIN)/mkdocs build

test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py $(KERNELS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# The test extra includes the base installation, so the kernels are compiled once.
.venv/installed-test: pyproject.toml setup.py $(KERNELS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[test]"
	touch .venv/installed $@
