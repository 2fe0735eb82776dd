PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin

# Each worker has a core, so BLAS threads would only fight for it.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile

.PHONY: demo test test-slow test-all test-peers lint install

demo: install
	$(BIN)/bnnood demo

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

test-all: test test-slow

# It has an environment of its own, since PyTorch is large.
PEERS ?= .venv-peers
test-peers:
	test -d $(PEERS) || $(MAKE) install VENV=$(PEERS) EXTRAS=peers
	$(PEERS)/bin/python -m pytest -q tests/peers

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@
