# Each target makes its own virtual environment in .venv. ARGS goes to the command, as in
# `make demo ARGS=--no-download` or `make test ARGS=tests/telephony`.

PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.product
	$(BIN)/callprint demo $(ARGS)

# A file stays in one process, as its tests share a service. ARGS=-n0 runs them all in one.
# ARGS="-m slow" runs those that are otherwise left to CI.
test: .venv/.dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile -m "not slow" $(ARGS)

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright

$(BIN)/pip:
	$(if $(PYTHON),,$(error Callprint needs Python 3.11 or later; name it with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

.venv/.dev: EXTRAS := [dev]
.venv/.all: EXTRAS := [dev,train,bench,pjsua2]
.venv/.product .venv/.dev .venv/.all: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv; the first time takes a few minutes."
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS)'
	@touch $@
