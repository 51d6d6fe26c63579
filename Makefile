PYTHON ?= python3
BIN := .venv/bin
FUZZ_SECONDS ?= 600
export VIRTUAL_ENV := $(CURDIR)/.venv
# Most of torch is never imported, so bytecode is written on first use, not on install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint lint-python lint-rust test-rust test-python test-page test-exhaustive test-gpu bench build
.PHONY: test-oldest test-pytests test-port wheel test-wheel test-aarch64 test-wine test-memory
.PHONY: fuzz fuzz-files fuzz-kernel

demo: .venv/.created
	$(BIN)/pip install --quiet .
	$(BIN)/python examples/demo.py

# In two pairs, so that both cores are busy while torch installs and while the linters run.
test:
	$(MAKE) --jobs=2 .venv/.dev test-rust lint-rust
	$(MAKE) --jobs=2 lint-python test-python

lint: lint-python lint-rust

lint-python: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file .ci/stubtest.ini tensorclose._native

lint-rust: .venv/.created
	cargo fmt --check
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --locked --workspace --all-targets -- -D warnings

test-rust:
	cargo test --locked --profile checked --package tensorclose-core

test-python: build
	$(BIN)/pytest --quiet --numprocesses=2 --dist=loadfile

# The report's page in a headless Chromium. Its screenshots go to target/page/.
test-page: build .venv/.browser
	$(BIN)/pytest --quiet tests/reports/page_in_browser.py

test-pytests: build
	scripts/test_pytests.sh $(BIN)/python

test-oldest:
	scripts/test_oldest.sh $(PYTHON)

# Downloads distilbert/distilgpt2.
test-port: build .venv/.peers
	$(BIN)/python scripts/try_distilgpt2.py

# Every pair of 16-bit floats through the screen.
test-exhaustive:
	cargo test --locked --release --package tensorclose-core --lib -- --ignored

# The bindings' unsafe code under AddressSanitizer.
test-memory: build
	scripts/test_memory.sh $(BIN)/python

test-gpu: build
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('No CUDA device.')"
	$(BIN)/pytest --quiet -m gpu tests benches/test_cuda.py --benchmark-quiet

bench: build .venv/.peers
	$(BIN)/pytest --quiet benches --benchmark-quiet

build: .venv/.dev
	$(BIN)/maturin develop --release --locked

# With --sdist, maturin builds the wheel from the sdist, so a file that is missing there fails the build.
# It looks for zig through the PATH. The sdist's files have a fixed date, so a cache could hide an edit.
# INTERPRETER names a free-threaded Python, which needs a wheel of its own.
wheel: .venv/.wheel
	rm -f dist/tensorclose-*
	env -u CARGO_TARGET_DIR PATH="$(CURDIR)/$(BIN):$$PATH" maturin build --release --locked --sdist --zig \
		--compatibility manylinux2014 $(if $(TARGET),--target $(TARGET)) \
		$(if $(INTERPRETER),--interpreter $(INTERPRETER)) --out dist
	$(BIN)/python scripts/audit_dist.py dist/*.tar.gz dist/*.whl

test-wheel: wheel
	scripts/test_wheel.sh dist/*.whl $(or $(PYTHONS),$(INTERPRETER),$(PYTHON))

# The kernel's tests on NEON, emulated.
test-aarch64: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER := aarch64-linux-gnu-gcc
test-aarch64: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER := qemu-aarch64 -L /usr/aarch64-linux-gnu
test-aarch64:
	@command -v qemu-aarch64 >/dev/null && command -v aarch64-linux-gnu-gcc >/dev/null || \
		{ echo "Needs: apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross" >&2; exit 1; }
	@test -d "$$(rustc --print target-libdir --target aarch64-unknown-linux-gnu)" || \
		{ echo "Needs: rustup target add aarch64-unknown-linux-gnu, or see docs/installing.md" >&2; exit 1; }
	cargo test --locked --profile checked --package tensorclose-core --target aarch64-unknown-linux-gnu

# What the workflow runs on macOS and Windows, with a cross-built wheel under Wine.
test-wine: .venv/.dev
	scripts/test_wine.sh $(BIN)/python @.ci/other-systems.txt

fuzz: fuzz-files fuzz-kernel

# The corpora, the logs and each input that fails stay in target/fuzz-files/.
fuzz-files: build .venv/.fuzz
	$(BIN)/python -m fuzz.files --seconds $(FUZZ_SECONDS)

# The kernel has no unsafe code, so its own checks stand in for a sanitizer, and stable Rust will do.
# The corpus and each input that fails stay in fuzz/kernel/.
fuzz-kernel:
	@cargo fuzz --version >/dev/null 2>&1 || { echo "Needs: cargo install --locked cargo-fuzz" >&2; exit 1; }
	cargo fuzz run --fuzz-dir fuzz/kernel --sanitizer none --debug-assertions --codegen-units 16 views -- \
		-max_total_time=$(FUZZ_SECONDS) -rss_limit_mb=2048 -timeout=60 -max_len=1024 \
		-entropic_scale_per_exec_time=1 -print_final_stats=1

.venv/.created:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"
	touch $@

.venv/.browser .venv/.dev .venv/.fuzz .venv/.peers .venv/.wheel: .venv/.%: pyproject.toml .venv/.created
	$(BIN)/pip install --quiet --no-compile --group $*
	touch $@
