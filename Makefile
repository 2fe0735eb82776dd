PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install

# Each worker has a core, so BLAS and OpenMP threads would only fight for it. A worker takes
# neighbouring tests, which share fixtures, and helps the other once it has run out.
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist worksteal

.PHONY: demo cifar10 notebooks test test-slow test-all test-peers test-downloads lint install

demo: install
	$(BIN)/bnnood demo

cifar10: $(VENV)/downloads
	$(BIN)/python -m experiments.cifar10_ood

# Runs them, and keeps their outputs in the files. A warning would name a path of this machine.
notebooks: install
	TQDM_DISABLE=1 PYTHONWARNINGS=ignore $(BIN)/jupyter execute --inplace --NotebookClient.record_timing=False notebooks/*.ipynb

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

test-downloads: $(VENV)/downloads
	$(BIN)/python -m pytest -q tests/downloads

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --quiet --editable ".[$(EXTRAS)]"
	touch $@

# TensorFlow is large, and only the preparing of benchmark data needs it.
$(VENV)/downloads: $(VENV)/installed
	$(INSTALL) --quiet --editable ".[download]"
	touch $@
