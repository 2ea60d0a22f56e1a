# Each target sets up what it needs in $(VENV). Pass options on with ARGS="...".
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CUDA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda12)

# Share a GPU between processes and with PyTorch.
export XLA_PYTHON_CLIENT_PREALLOCATE ?= false
# glibc maps large buffers afresh for each call, and the page faults cost more than the pooling.
KEEP_HEAP := MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=17179869184 MALLOC_ARENA_MAX=1

.PHONY: mnist test lint notebooks package bench gpu-check
.PRECIOUS: $(VENV)/has-%

mnist: $(VENV)/has-examples
	$(BIN)/python examples/mnist.py $(ARGS)

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# ARGS=--inplace saves the outputs.
notebooks: $(VENV)/has-dev
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute $(ARGS) notebooks/*.ipynb

package: $(VENV)/has-dev
	bash .ci/package $(abspath $(BIN))

bench: $(VENV)/has-bench
	$(KEEP_HEAP) PYTHONPATH=examples $(BIN)/python -m benchmarks $(ARGS)

gpu-check: $(VENV)/has-cuda12
	JAX_PLATFORMS=cpu $(BIN)/python -m benchmarks.gpu_check

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/has-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[$*$(CUDA)]'
	touch $@
