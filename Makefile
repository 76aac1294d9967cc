VENV ?= .venv
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif
INSTALLED := $(VENV)/.installed

DATA ?= ../shared/data

# On Linux, PyPI's torch brings gigabytes of CUDA libraries. `make TORCH_INDEX=` takes it anyway.
ifeq ($(shell uname -s)$(shell command -v nvidia-smi),Linux)
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
endif

.PHONY: bench bench-shipping demo docs figures test test-engine test-timm lint

demo: $(INSTALLED)
	$(BIN)/partwise demo --force

# Strict: a broken link or anchor fails, and so does a page that mkdocs.yml leaves out.
docs: $(INSTALLED)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo Open site/index.html

# Reordered, the few but slow tests on real photographs would come last, and leave a core idle.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-engine: $(INSTALLED)
	PARTWISE_ENGINE=openvino $(MAKE) test

# timm needs torchvision, which must match torch, so it gets an environment without our pins.
test-timm:
	$(PYTHON) -m venv $(VENV)/timm
	$(VENV)/timm/$(notdir $(BIN))/pip install --quiet --editable ".[dev,timm]"
	$(VENV)/timm/$(notdir $(BIN))/pytest tests/backbones/test_timm.py

# TABLES names some of those in docs/reference/results.md, which this measures and rewrites.
figures: $(INSTALLED)
	$(BIN)/python benchmarks/figures.py $(DATA) $(TABLES) $(if $(KEEP),--keep $(KEEP))

# ROWS picks some of the rows that `benchmarks/speed.py --help` lists.
bench: $(INSTALLED)
	$(BIN)/python benchmarks/speed.py $(DATA) $(ROWS)
	$(if $(ROWS),,$(MAKE) bench-shipping)

bench-shipping: $(INSTALLED)
	$(BIN)/python benchmarks/shipping.py $(DATA) $(ROWS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
ifneq ($(TORCH_INDEX),)
	$(BIN)/pip install --quiet --no-deps --retries 0 --timeout 15 --constraint constraints.txt \
		--index-url $(TORCH_INDEX) torch || echo "Taking torch from the default index instead."
endif
	$(BIN)/pip install --quiet $(PIP_OPTIONS) --constraint constraints.txt --editable ".[dev]"
	touch $@
