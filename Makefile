# NVIDIA's headers and libraries come from its wheels. Only examples and tests need them, never cutrace itself.
DEPS := target/deps
CUTRACE := target/release/cutrace
PIP := $(DEPS)/python/bin/pip install --quiet --no-compile --disable-pip-version-check
NVTX := $(DEPS)/nvtx/nvidia/cu13/include

WHEELS_nvtx := nvidia-nvtx==13.0.85
WHEELS_cuda-13.5 := nvidia-cuda-runtime==13.5.76
WHEELS_cuda-13.0 := nvidia-cuda-runtime==13.0.96 nvidia-cuda-cupti==13.0.85 nvidia-cuda-crt==13.0.88
WHEELS_cuda-12.9 := nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-cupti-cu12==12.9.79 nvidia-cuda-nvcc-cu12==12.9.86
WHEELS_cuda-11.8 := nvidia-cuda-runtime-cu11==11.8.89 nvidia-cuda-cupti-cu11==11.8.87 nvidia-nvtx-cu11==11.8.86 \
	nvidia-cuda-nvcc-cu11==11.8.89
WHEELS_py-spy := py-spy==0.4.4
TEST_DEPS := $(patsubst %,$(DEPS)/%/fetched,nvtx cuda-13.5 cuda-13.0 cuda-12.9 cuda-11.8) $(DEPS)/python/clients
PYTHON_SOURCES := .ci benches collector examples python tests
PAGE := export/src/html/page
PAGE_LINTERS := @biomejs/biome@2.6.11 typescript@7.1.2
NODE_BIN := $(DEPS)/node/node_modules/.bin
C_SOURCES := $(shell find benches examples include tests -name '*.c' -o -name '*.cpp' -o -name '*.cu' -o -name '*.h')

# Compilers for both architectures and glibc 2.17, from conda-forge. Only packages and their tests need them.
ARCHITECTURES := x86_64 aarch64
CONDA = $(if $(shell command -v micromamba),,$(error packages and their tests need micromamba on PATH; install it))micromamba create --quiet --yes --override-channels --channel conda-forge --prefix
CROSS := $(DEPS)/cross
CROSS_PACKAGES := rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0 gxx_impl_linux-64=16 gxx_impl_linux-aarch64=15 \
	sysroot_linux-64=2.17 sysroot_linux-aarch64=2.17 patchelf
LIBRARY_HEADERS := libcublas-dev=13 libcudnn-dev=9 cuda-nvml-dev=13 cuda-cccl_linux-64=13 nccl=2.29 openmpi=5 libgl-devel libegl-devel libglx-devel \
	xorg-libx11 xorg-xorgproto
PRESET_HEADERS := libcusparse-dev=12 libcusolver-dev=12 libcufft-dev=12 ffnvcodec-headers=13
PORTABLE_DEPS := $(patsubst %,$(DEPS)/%/installed,glibc-2.28 glibc-2.39 library-headers preset-headers mpich)
PYTHONS := 3.8 3.9 3.10 3.11 3.12 3.13 3.14 3.14t 3.15
TORCHES := 2.1 2.8 2.14
TORCH_2.1 := python=3.9 'numpy<2' 'setuptools<70'
TORCH_2.8 := python=3.11 numpy
TORCH_2.14 := python=3.13 numpy
SCRIPTS := .ci/run benches/peers/record packaging/* tests/platforms/* tests/guests/stand_in cli/src/remote/survey.sh

# The demo uses a GPU where there is one, with whatever is installed to drive it.
works = $(shell ($(1)) >/dev/null 2>&1 && echo yes)
NVCC = $(shell command -v nvcc || command -v /usr/local/cuda/bin/nvcc)
HAS_GPU = $(call works,nvidia-smi -L || test -e /etc/nv_tegra_release)
HAS_TORCH = $(call works,python3 -c 'import torch; assert torch.cuda.is_available()')
HAS_NUMBA = $(call works,python3 -c 'from numba import cuda; assert cuda.is_available()')
GPU_DEMO = $(or $(if $(NVCC),target/examples/streams),$(if $(HAS_TORCH),python3 examples/train.py),$(if $(HAS_NUMBA),python3 examples/heat.py))
DEMO = $(or $(if $(HAS_GPU),$(GPU_DEMO)),target/examples/pipeline)

# Many tests sleep or wait for most of their time.
export RUST_TEST_THREADS ?= $(shell echo $$((2 + $$(nproc))))

.PHONY: always build demo downloads dist dist-quick test test-all test-portable test-vm test-programs test-python test-gpu bench lint format

build:
	cargo build --release --locked

demo: build
	$(if $(filter target/%,$(DEMO)),$(MAKE) $(DEMO))
	$(CUTRACE) profile -o target/demo -f true --stats=true $(DEMO)
	$(CUTRACE) info target/demo.cutrace
	$(CUTRACE) analyze target/demo.cutrace

# All that `lint` and `test` fetch.
downloads: $(TEST_DEPS) $(DEPS)/python/linters $(DEPS)/node/linters

dist: PROFILE := release
dist-quick: PROFILE := quick
dist dist-quick: $(CROSS)/installed $(DEPS)/python/wheel
	for each in $(ARCHITECTURES); do packaging/build $(CROSS) $$each $(PROFILE) target/$@ || exit; done
	for each in $(ARCHITECTURES); do packaging/pack $(DEPS)/python/bin/python $$each target/$@ || exit; done

test: $(TEST_DEPS)
	cargo test --locked --workspace
	cargo test --locked --package cutrace-ffi --features loom
	python3 tests/gpu/run.py --cutrace target/debug/cutrace

test-all:
	CUTRACE_TEST_SOAK=1 $(MAKE) test
	cargo test --locked --test soaks
	$(MAKE) test-portable
	$(MAKE) test-vm
	$(MAKE) test-programs
	$(MAKE) test-python

test-portable: $(TEST_DEPS) dist-quick $(PORTABLE_DEPS)
	cargo test --locked --test portable
	tests/platforms/run

test-vm: $(TEST_DEPS) dist-quick
	tests/platforms/vm

# One at a time: beside the build of `cargo install`, Ray can take longer than a test's time limit.
test-programs: $(TEST_DEPS) $(patsubst %,$(DEPS)/%/installed,python-3.8 python-3.12 mpich)
	cargo test --locked --test more_programs -- --test-threads=1

test-python: $(TEST_DEPS) $(PYTHONS:%=$(DEPS)/python-%/installed) $(TORCHES:%=$(DEPS)/torch-%/installed) $(DEPS)/oldest-arrow/installed
	cargo test --locked --test python_versions -- --test-threads=1

# Needs cargo-fuzz. The collector's parsers are safe Rust, so they run with overflow checks and no sanitizer.
fuzz-%:
	mkdir -p fuzz/corpus/$*
	PARSER=$* cargo fuzz run --sanitizer none --debug-assertions parsers fuzz/corpus/$* tests/fixtures/fuzzed/$* -- \
		-max_total_time=600 -timeout=10 -malloc_limit_mb=256

test-gpu: build
	python3 tests/gpu/run.py --cutrace $(CUTRACE)

bench: $(TEST_DEPS) $(DEPS)/tracy/installed $(DEPS)/torch-2.8/installed $(DEPS)/py-spy/fetched $(DEPS)/before/installed $(DEPS)/hta/installed
	cargo bench --locked --bench all -- $(ONLY)

# Clippy needs no real library to embed, and would spend a release build on one.
lint: export CUTRACE_PREBUILT_LIBRARY := /dev/null
lint: $(DEPS)/python/linters $(DEPS)/node/linters
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --test more_programs --test portable --test python_versions --test soaks -- -D warnings
	cargo clippy --locked --package cutrace-ffi --tests --features loom -- -D warnings
	python3 .ci/import_cycles.py */src
	rustfmt --check --edition 2024 fuzz/parsers.rs
	$(DEPS)/python/bin/clang-format --dry-run --Werror $(C_SOURCES)
	$(DEPS)/python/bin/ruff check $(PYTHON_SOURCES)
	$(DEPS)/python/bin/ruff format --check $(PYTHON_SOURCES)
	$(DEPS)/python/bin/mypy .ci/import_cycles.py examples python collector/src/session/sitecustomize.py
	$(DEPS)/python/bin/shellcheck $(SCRIPTS)
	$(NODE_BIN)/biome ci --error-on-warnings
	$(NODE_BIN)/tsc --allowJs --checkJs --noEmit --strict --target esnext --moduleDetection force $(PAGE)/*.js $(PAGE)/timeline/*.js

format: $(DEPS)/python/linters $(DEPS)/node/linters
	cargo fmt --all
	$(DEPS)/python/bin/clang-format -i $(C_SOURCES)
	$(DEPS)/python/bin/ruff format $(PYTHON_SOURCES)
	$(NODE_BIN)/biome format --write

target/examples/%: examples/%.c $(DEPS)/nvtx/fetched
	mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -I include -isystem $(NVTX) -o $@ $< -pthread -ldl

# A program that calls nothing of the library's by name would otherwise lose it to --as-needed.
target/examples/%-linked: examples/%.c $(DEPS)/nvtx/fetched build
	mkdir -p $(@D)
	library=$$(dirname "$$($(CUTRACE) lib-path)") && $(CC) -O2 -Wall -Wextra -I include -isystem $(NVTX) -o $@ $< \
		-L"$$library" -Wl,-rpath,"$$library" -Wl,--no-as-needed -ltrace -pthread -ldl

# Against the driver, wherever the linker finds it; LIBRARY_PATH can say.
target/examples/stalls: examples/stalls.c $(DEPS)/nvtx/fetched $(DEPS)/cuda-13.0/fetched
	mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -isystem $(NVTX) -isystem $(DEPS)/cuda-13.0/nvidia/cu13/include -o $@ $< -l:libcuda.so.1 -ldl

target/examples/%: examples/%.cu
	mkdir -p $(@D)
	$(NVCC) -O2 -o $@ $< -ldl

$(DEPS)/python/bin/pip:
	python3 tests/make_venv.py $(DEPS)/python

# $(call fetch,PINS,COMMAND) runs the command unless the target already lists these pins.
fetch = $(if $(subst x$(strip $(1)),,x$(strip $(shell cat $@ 2>/dev/null))),$(2) && echo '$(strip $(1))' >$@)

$(DEPS)/%/fetched: always | $(DEPS)/python/bin/pip
	$(call fetch,$(WHEELS_$*),rm -rf $(@D) && $(PIP) --no-deps --target $(@D) $(WHEELS_$*))

$(DEPS)/python/clients: tests/requirements.txt | $(DEPS)/python/bin/pip
	$(PIP) --requirement $<
	touch $@

$(DEPS)/python/linters: .ci/requirements.txt | $(DEPS)/python/bin/pip
	$(PIP) --requirement $<
	touch $@

$(DEPS)/node/linters: always
	$(call fetch,$(PAGE_LINTERS),npm install --silent --no-audit --no-fund --prefix $(@D) $(PAGE_LINTERS))

$(DEPS)/python/wheel: | $(DEPS)/python/bin/pip
	$(PIP) wheel
	touch $@

$(CROSS)/installed:
	$(CONDA) $(CURDIR)/$(@D) $(CROSS_PACKAGES)
	touch $@

$(DEPS)/glibc-%/installed:
	$(CONDA) $(CURDIR)/$(@D) sysroot_linux-64=$* sysroot_linux-aarch64=$*
	touch $@

# The oldest versions that the Python package is meant for.
$(DEPS)/oldest-arrow/installed:
	$(CONDA) $(CURDIR)/$(@D) python=3.9 pip
	$(@D)/bin/pip install --quiet pyarrow==14.0.2 'numpy<2' pytest
	touch $@

$(DEPS)/library-headers/installed:
	$(CONDA) $(CURDIR)/$(@D) --no-deps $(LIBRARY_HEADERS)
	touch $@

$(DEPS)/preset-headers/installed:
	$(CONDA) $(CURDIR)/$(@D) --no-deps $(PRESET_HEADERS)
	touch $@

$(DEPS)/python-%/installed:
	$(CONDA) $(CURDIR)/$(@D) python=$(*:t=) $(if $(filter 3.14% 3.13%,$*),'python_abi=*=*_cp$(subst .,,$*)')
	touch $@

$(DEPS)/torch-%/installed:
	$(CONDA) $(CURDIR)/$(@D) 'pytorch=$*.*=cpu*' $(TORCH_$*)
	touch $@

$(DEPS)/mpich/installed:
	$(CONDA) $(CURDIR)/$(@D) mpich=5 mpi4py=4.1 python=3.12
	touch $@

$(DEPS)/hta/installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet HolisticTraceAnalysis==0.5.0
	touch $@

# The first release, which the benchmarks run beside this one.
$(DEPS)/before/installed:
	rm -rf $(@D) && mkdir -p $(@D)/source
	git archive d13dc25 | tar -x -C $(@D)/source
	cargo install --quiet --locked --path $(@D)/source --root $(@D)
	rm -rf $(@D)/source
	touch $@

$(DEPS)/tracy/installed:
	rm -rf $(@D) && mkdir -p $(@D)
	cp -r benches/peers/tracy $(@D)/crate
	cargo vendor --quiet --respect-source-config --manifest-path $(@D)/crate/Cargo.toml $(@D)/source
	touch $@
