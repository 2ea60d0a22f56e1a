# Each target sets up what it needs in $(VENV). Pass options on with ARGS="...".
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# CUDA 13 needs driver 580, and compute capability 7.5 on every GPU.
CUDA := $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
	| awk -F, '/^[0-9]/ { gpus++; old += $$1 + 0 < 580 || $$2 + 0 < 7.5 } \
	END { if (gpus) print old ? ",cuda12" : ",cuda13" }')

# Share a GPU between processes and with PyTorch.
export XLA_PYTHON_CLIENT_PREALLOCATE ?= false
# glibc maps large buffers afresh for each call, and the page faults cost more than the pooling.
KEEP_HEAP := MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=17179869184 MALLOC_ARENA_MAX=1

.PHONY: mnist test test-slow test-deep test-excluded-jax lint docs editor-check notebooks package extras
.PHONY: stubs bench gpu-check tpu-check convert-check onnx-check tflite-check
.PRECIOUS: $(VENV)/has-%

mnist: $(VENV)/has-examples
	$(BIN)/python examples/mnist.py $(ARGS)

# pytest would rewrite every file of each package that has a plugin, in each process.
PYTEST := PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/python -m pytest -p xdist -p hypothesispytest \
	-n auto --maxprocesses 4 --dist worksteal

# Where Python may not save bytecode, every process would compile JAX, Flax and Keras anew.
$(VENV)/has-test $(VENV)/has-dev: export UV_COMPILE_BYTECODE = 1
test: $(VENV)/has-test
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: $(VENV)/has-test
	$(PYTEST) -m slow $(ARGS)

# Each property test searches for at most so many seconds. Another SEED gives other examples.
SEED ?= 0
SECONDS_EACH ?= 8
test-deep: $(VENV)/has-test
	$(PYTEST) -m hypothesis --optimized --hypothesis-profile=thorough --hypothesis-seed=$(SEED) \
		--search-seconds=$(SECONDS_EACH) $(ARGS)

# pyproject.toml excludes this JAX only because NNX does not import on it.
EXCLUDED_JAX := $(shell sed -n 's/^dependencies.*"jax[^"]*!=\([0-9.]*\).*/\1/p' pyproject.toml)
test-excluded-jax: $(VENV)/has-test
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --no-deps \
		--target $(VENV)/excluded-jax jax==$(EXCLUDED_JAX) jaxlib==$(EXCLUDED_JAX)
	PYTHONPATH=$(abspath $(VENV))/excluded-jax $(PYTEST) -m 'not slow' -k 'not nnx' \
		tests/every_op --ignore-glob='*/test_nnx.py' --ignore-glob='*/test_keras.py' \
		tests/ops/test_against_reference.py tests/ops/test_fused_inputs.py \
		tests/xla/test_workarounds.py $(ARGS)

# Run this after any change to a public function's signature or docstring, or to the exports.
stubs: $(VENV)/has-test
	$(BIN)/python -m tools.write_stubs

# mypy reads a stub in place of the file beside it, unless that file is named.
lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --cache-dir .mypy_cache/source poolnn/__init__.py poolnn/nnx.py

# Any warning, such as one for a broken link, fails the build.
docs: $(VENV)/has-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/site
	cp build/site/README.html build/site/index.html
	@echo "Open build/site/index.html."

# Pyright's makers publish it as a package for Node.js.
editor-check: $(VENV)/has-test
	npm install --silent --prefix $(VENV) pyright
	PATH="$(abspath $(VENV))/node_modules/.bin:$$PATH" $(BIN)/python -m pytest tests/project/by_pyright.py

# ARGS=--inplace saves the outputs.
notebooks: $(VENV)/has-dev
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute $(ARGS) notebooks/*.ipynb

package: $(VENV)/has-dev
	bash .ci/package $(abspath $(BIN))

extras: $(BIN)/uv
	bash .ci/extras $(abspath $(BIN))

# From 2.11 on PyTorch brings CUDA 13's libraries, which overwrite those of `jax[cuda12]`.
$(VENV)/has-bench: PINS = $(if $(findstring cuda12,$(CUDA)),'torch<2.11')
bench: $(VENV)/has-bench
	$(KEEP_HEAP) $(BIN)/python -u -m benchmarks $(ARGS)

# These need packages that would clash in one environment, so each extra gets its own.
apart = $(MAKE) --no-print-directory VENV=$(VENV)-$1 CUDA= $(VENV)-$1/has-$1 && \
	JAX_PLATFORMS=cpu $2 $(VENV)-$1/bin/python

# Where LLVM's symbolizer is installed, the compiler's dumps would spend minutes in it.
gpu-check:
	$(call apart,check-gpu,LLVM_DISABLE_SYMBOLIZATION=1) -u -m benchmarks.compilers.gpu_check $(ARGS)

# libtpu is given no network. Where users may not make namespaces, pass OFFLINE= to do without.
OFFLINE ?= unshare --map-root-user --net
tpu-check:
	$(call apart,tpu,$(OFFLINE)) -u -m benchmarks.compilers.tpu_check

convert-check: onnx-check tflite-check

onnx-check:
	$(call apart,check-onnx) -m pytest tests/converters/to_onnx.py $(ARGS)

tflite-check:
	$(call apart,check-tflite) -m pytest tests/converters/to_tflite.py $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/has-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[$*$(CUDA)]' $(PINS)
	touch $@
