PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/installed

.PHONY: demo test lint notebooks experiments

demo: $(READY)
	$(BIN)/probsvm demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check conftest.py probsvm tests experiments notebooks
	$(BIN)/ruff format --check conftest.py probsvm tests experiments notebooks
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs every notebook. `make notebooks SAVE=--inplace` also stores the new outputs.
notebooks: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute $(SAVE) notebooks/*.ipynb

# `make experiments DATA=folder` uses the data sets in that folder.
experiments: $(READY)
	$(BIN)/pip install --quiet --editable '.[benchmarks]'
	$(BIN)/python -m experiments $(if $(DATA),--data $(DATA))

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
