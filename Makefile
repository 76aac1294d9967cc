PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

DATA ?= ../shared/data

.PHONY: bench demo test lint

demo: $(INSTALLED)
	$(BIN)/partwise demo --force

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# ROWS picks some of the rows that `benchmarks/speed.py --help` lists.
bench: $(INSTALLED)
	$(BIN)/python benchmarks/speed.py $(DATA) $(ROWS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
