PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint requirements.txt
TORCH := $(shell sed -n 's/^torch==//p' requirements.txt)

.PHONY: demo test lint install

demo: .venv/.package  ## Run the quickstart sweep into results/quickstart
	$(BIN)/distopt run jobs/quickstart.toml --out results/quickstart --report

test: install
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.tools

.venv/.package: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

# The tests cover the optional BoTorch surrogate. On Linux, PyPI's torch brings several GB of CUDA,
# so take the CPU build: from pip's own sources if they have it, or else from PyTorch's index.
.venv/.tools: .venv/.package
ifeq ($(shell uname -s),Linux)
	$(PIP) torch==$(TORCH)+cpu 2>/dev/null || \
	  $(PIP) --index-url https://download.pytorch.org/whl/cpu --no-deps torch==$(TORCH)+cpu
endif
	$(PIP) --editable ".[dev]"
	touch $@
