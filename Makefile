PYTHON ?= python3
BIN := .venv/bin
# The code that a processor with no wide vectors runs.
PORTABLE := $(foreach level,avx512 avx2 sse4_2,--cfg disable_dispatch_$(level))

.PHONY: build demo test lint bench docs check-install

$(BIN)/maturin:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade "pip>=25.1" maturin

.venv/check-tools: pyproject.toml | $(BIN)/maturin
	$(BIN)/pip install --quiet --group checks
	touch $@

build: | $(BIN)/maturin
	VIRTUAL_ENV="$(CURDIR)/.venv" $(BIN)/maturin develop --release --quiet

demo: build
	$(BIN)/exosift demo --out demo

test: .venv/check-tools build
	cargo test --release --quiet -p exosift-core
	RUSTFLAGS="$(PORTABLE)" cargo test --quiet -p exosift-core --target-dir target/portable
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/check-tools build
	cargo fmt --check
	PYO3_PYTHON="$(CURDIR)/$(BIN)/python" cargo clippy --quiet --workspace --all-targets -- -D warnings
	@# A vector operation that was left as a call is many times slower, on only some processors.
	nm python/exosift/_core.*so > target/symbols
	! grep -m 5 __fearless_simd_kernel target/symbols
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml exosift._core

bench: .venv/check-tools build
	$(BIN)/pytest -q benches

docs: .venv/check-tools build
	$(BIN)/python docs/make_api.py

check-install: | $(BIN)/maturin
	.ci/check-install
