# Each target first installs whatever it is missing; see tools/setup.
FASHION_MNIST := /usr/share/datasets/fashion-mnist
FULLTILT := build/release/bin/fulltilt
PYTHON := .venv/bin/python
JOBS ?= $(shell nproc)
# For example CMAKE_FLAGS=-DFULLTILT_WARNINGS_AS_ERRORS=ON, or BENCH_FLAGS="--workloads cnn".
CMAKE_FLAGS ?=
BENCH_FLAGS ?=
FUZZ_TARGETS ?= csv idx image json npy tfrecord model_config
FUZZ_SECONDS ?= 60
# The Python that the wheel is for. One for 3.12 serves every later version too. Debian 12 has only 3.11.
PYTHON_3_12 := .venv/python3.12/bin/python
WHEEL_PYTHON ?= $(if $(shell command -v python3.12 || command -v micromamba),$(PYTHON_3_12),$(PYTHON))
# It is hexadecimal, and chooses the tests wherever a sample is run, so each commit gets others.
SAMPLE_SEED ?= $(shell git rev-parse --short HEAD)
# test-sanitized runs one in so many of the tests.
SANITIZED_SHARDS ?= 1

# With relative paths in its keys, ccache serves one build folder, or one checkout, from what another has compiled.
export CCACHE_BASEDIR := $(CURDIR)
# Otherwise pip's builds name the compiler that Python was built with, which ccache takes for another.
PIP_BUILD := CXX="$${CXX:-c++}" CMAKE_ARGS="$(CMAKE_FLAGS)" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS)
# The plugin would spend most of the tests' time on optimising machine code that runs once. Its own check, the training
# on Fashion-MNIST, the applications and the pretrained models leave it its defaults.
QUICK_PLUGIN := XLA_FLAGS="--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"

# $(call build,PRESET,WITH_TESTS)
define build
	cmake --preset $(1) --log-level=WARNING -DFULLTILT_BUILD_TESTS=$(2) $(CMAKE_FLAGS) >/dev/null
	cmake --build --preset $(1) --parallel $(JOBS)
endef

.PHONY: build build-accelerator build-tests wheel device-bundle demo test test-all test-slow test-sample test-cuda test-peers \
	test-sanitized test-wheel test-pip-install test-applications test-corpus test-jax test-pretrained test-pytorch test-architectures test-threads fuzz bench \
	bench-steps bench-python bench-input bench-scale bench-memory bench-advice bench-fine-tuning bench-compiled \
	bench-overlap bench-jax-client bench-growth bench-own-code bench-modules bench-passes bench-spans bench-tuner bench-tables lint format clean
.NOTPARALLEL:

build:
	tools/setup build
	$(call build,release,OFF)

# Without the cpu back end, and so without LLVM and oneDNN.
build-accelerator:
	tools/setup accelerator
	$(call build,accelerator,OFF)

build-tests:
	tools/setup test
	$(call build,release,ON)

wheel:
	tools/setup wheel
	test -x "$$(command -v $(WHEEL_PYTHON))" || tools/setup python3.12
	$(PIP_BUILD) $(PYTHON) tools/make_wheel.py --python $(WHEEL_PYTHON)

device-bundle test-wheel: WHEEL_PYTHON = $(PYTHON_3_12)

# For a machine that has a GPU or a TPU, and nothing else of ours.
device-bundle: wheel
	tools/setup demo
	$(PYTHON) tools/make_bundle.py --python $(WHEEL_PYTHON)

demo: build
	tools/setup demo
	$(FULLTILT) train convnet --data $(FASHION_MNIST) --epochs 3 --batch-size 128 --out runs/demo --overwrite
	$(FULLTILT) evaluate runs/demo --data $(FASHION_MNIST) --batch-size 128

test: build-tests build-accelerator
	$(QUICK_PLUGIN) ctest --preset release
	$(QUICK_PLUGIN) $(PYTHON) -m pytest

test-all: test test-slow test-cuda test-sanitized test-threads test-peers test-applications test-corpus test-jax \
	test-pretrained test-pytorch test-architectures test-wheel test-pip-install

test-slow: build-tests
	$(QUICK_PLUGIN) $(PYTHON) -m pytest -m slow

# A few of the slow comparisons that test-all runs.
test-sample: build-tests
	tools/setup peers
	$(PYTHON) -m pytest --sample 2 --sample-seed $(SAMPLE_SEED) -m "peers or slow"
	KERAS_BACKEND=torch $(PYTHON) -m pytest --sample 1 --sample-seed $(SAMPLE_SEED) -m applications tests/python
	$(PYTHON) -m pytest --sample 3 --sample-seed $(SAMPLE_SEED) tests/pretrained -k "not (recipes or manual)"

# NVIDIA's compiler, which needs no GPU.
test-cuda: build-tests
	tools/setup cuda
	$(PYTHON) -m pytest -m cuda tests/cli/test_cuda.py

# Comparisons with Keras again, with TensorFlow or PyTorch under it; Keras 2; their data loaders; compiling for a TPU.
test-peers: build-tests
	tools/setup peers
	KERAS_BACKEND=tensorflow $(PYTHON) -m pytest tests/cli/test_keras.py tests/python/test_callbacks.py tests/python/test_enable*.py -k "not pjrt"
	KERAS_BACKEND=torch $(PYTHON) -m pytest tests/python -k "(test_callbacks or test_enable or beside_padding) and not pjrt"
	$(PYTHON) -m pytest -m peers
	$(PYTHON) -m pytest -rs -m libtpu tests/cli/test_libtpu.py

# Keras runs them op by op on PyTorch, which compiles nothing.
test-applications: build-tests
	tools/setup peers
	KERAS_BACKEND=torch $(PYTHON) -m pytest -s -m applications tests/python

# Programs with code of their own, and every part of Keras, against Keras on each back end that can export them.
# TensorFlow's XLA aborts on QUICK_PLUGIN's second flag.
test-corpus: build-tests
	tools/setup keras-hub
	for backend in jax tensorflow; do \
	  export KERAS_BACKEND=$$backend XLA_FLAGS=--xla_backend_optimization_level=0; \
	  $(PYTHON) -m pytest -m "not keras_hub" tests/python/test_corpus.py tests/python/test_all_of_keras.py tests/python/test_exported*.py || exit; \
	  $(PYTHON) -m pytest -m "not (keras_hub or peers or slow)" tests/python/test_run_folder.py || exit; \
	  PYTHONPATH=$(CURDIR)/.venv/keras-hub $(PYTHON) -m pytest -m keras_hub tests/python/test_corpus.py tests/python/test_run_folder.py \
	    tests/python/test_enable_libraries.py || exit; \
	done

# The comparisons with Keras, the corpus and the tests of resuming, on JAX's client in place of the plugin.
test-jax: build-tests
	for devices in 1 8; do \
	  FULLTILT_TEST_JAX_DEVICES=$$devices $(QUICK_PLUGIN) $(PYTHON) -m pytest -m on_jax || exit; \
	done

# Against transformers and timm. It downloads models from Hugging Face.
test-pretrained: build-tests
	tools/setup peers
	$(PYTHON) -m pytest -rs tests/pretrained

# PyTorch's operations, optimizers and data, against PyTorch; and two of the architectures below.
test-pytorch: build-tests
	tools/setup peers
	KERAS_BACKEND=torch $(QUICK_PLUGIN) $(PYTHON) -m pytest tests/pytorch
	KERAS_BACKEND=torch $(QUICK_PLUGIN) $(PYTHON) -m pytest --sample 2 --sample-seed $(SAMPLE_SEED) -m slow tests/pytorch

# Small configurations of timm's and transformers' models, as PyTorch modules.
test-architectures: build-tests
	tools/setup peers
	KERAS_BACKEND=torch $(QUICK_PLUGIN) $(PYTHON) -m pytest -m slow tests/pytorch

test-sanitized:
	tools/setup test
	$(call build,sanitize,ON)
	GTEST_TOTAL_SHARDS=$(SANITIZED_SHARDS) GTEST_SHARD_INDEX=$$((0x$(or $(SAMPLE_SEED),0) % $(SANITIZED_SHARDS))) \
	  $(QUICK_PLUGIN) ctest --preset sanitize

# The input pipeline, the launch queue and the checkpoint writer. The sanitizer cannot see into libgomp or a plugin, so
# neither runs threads.
test-threads:
	tools/setup test
	$(call build,threads,ON)
	OMP_NUM_THREADS=1 build/threads/bin/thread_tests --gtest_brief=1 "--gtest_filter=-*/pjrt"

# Each reader under libFuzzer and the sanitizers. An input that fails is left in build/fuzz, named for its target.
fuzz:
	tools/setup fuzz
	cmake --preset fuzz --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	cmake --build build/fuzz --parallel $(JOBS) --target $(FUZZ_TARGETS:%=fuzz_%)
	cd build/fuzz && for name in $(FUZZ_TARGETS); do \
	  FULLTILT_FUZZ_CORPUS=corpus/$$name bin/fuzz_$$name corpus/$$name -max_total_time=$(FUZZ_SECONDS) -timeout=10 \
	    -artifact_prefix=$$name- -verbosity=0 -print_final_stats=1 || exit; \
	done

# The wheel in environments like Kaggle's and Colab's and in the newest, and in one process with each framework.
test-wheel: wheel
	tools/setup test
	tools/setup hosted
	$(PYTHON) -m pytest -m wheel tests/packaging

# pip's own build of the last commit.
test-pip-install:
	tools/setup test
	$(PIP_BUILD) $(PYTHON) -m pytest -m pip_install tests/packaging

# BENCH_FLAGS are for side_by_side.py, so with any it runs alone.
bench: build-tests
	tools/setup peers
	$(PYTHON) bench/side_by_side.py $(BENCH_FLAGS)
	$(if $(BENCH_FLAGS),,$(PYTHON) bench/own_code.py)
	$(if $(BENCH_FLAGS),,$(PYTHON) bench/modules.py)
	$(if $(BENCH_FLAGS),,$(PYTHON) bench/passes.py)

bench-modules: build-tests
	tools/setup peers
	$(PYTHON) bench/modules.py $(BENCH_FLAGS)

bench-passes: build-tests
	tools/setup peers
	$(PYTHON) bench/passes.py $(BENCH_FLAGS)

bench-spans: build-tests
	tools/setup peers
	$(PYTHON) bench/spans.py $(BENCH_FLAGS)

bench-own-code: build-tests
	tools/setup peers
	$(PYTHON) bench/own_code.py $(BENCH_FLAGS)

bench-steps: build-tests
	tools/setup peers
	$(PYTHON) bench/steps_per_execution.py $(BENCH_FLAGS)

bench-python: build-tests
	tools/setup peers
	$(PYTHON) bench/from_python.py $(BENCH_FLAGS)

bench-tuner: build-tests
	tools/setup peers
	$(PYTHON) bench/tuner.py $(BENCH_FLAGS)

# TABLES is a folder of public tables; see docs/performance.md.
bench-tables: build-tests
	$(PYTHON) bench/tables.py "$(TABLES)" $(BENCH_FLAGS)

bench-input: build-tests
	tools/setup peers
	$(PYTHON) bench/input.py $(BENCH_FLAGS)

bench-scale: build-tests
	$(PYTHON) bench/scale.py $(BENCH_FLAGS)

bench-memory: build-tests
	$(PYTHON) bench/memory.py $(BENCH_FLAGS)

bench-advice: build-tests
	$(PYTHON) bench/advice.py $(BENCH_FLAGS)
	build/release/bin/time_timeline

bench-fine-tuning: build-tests
	tools/setup peers
	$(PYTHON) bench/fine_tune.py "$(FULLTILT_TEST_DATA)" $(BENCH_FLAGS)
	$(PYTHON) bench/fine_tune_few.py "$(FULLTILT_TEST_DATA)" $(FEW_FLAGS)

bench-compiled: build-tests
	tools/setup peers
	tools/setup cuda
	$(PYTHON) bench/compiled.py $(BENCH_FLAGS)

bench-overlap: build-tests
	$(PYTHON) bench/overlap.py $(BENCH_FLAGS)

bench-jax-client: build-tests
	$(PYTHON) bench/jax_client.py $(BENCH_FLAGS)

bench-growth: build-tests
	$(PYTHON) bench/growth.py $(BENCH_FLAGS)

lint: build-tests
	tools/setup lint
	$(PYTHON) tools/lint.py

format:
	tools/setup lint
	$(PYTHON) tools/lint.py --format

clean:
	rm -rf build
