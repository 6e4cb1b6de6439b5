PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install

demo: install  ## Run the quickstart sweep into results/quickstart
	$(BIN)/distopt run jobs/quickstart.toml --out results/quickstart

test: install
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed

.venv/.installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt --editable ".[dev]"
	touch $@
