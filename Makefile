PYTHON ?= python3
BIN := .venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv

.PHONY: demo test lint test-rust test-python test-exhaustive test-gpu bench build

demo: .venv/.created
	$(BIN)/pip install --quiet .
	$(BIN)/python examples/demo.py

# In two pairs, so that both cores are busy while torch installs and while the linters run.
test:
	$(MAKE) --jobs=2 .venv/.dev test-rust
	$(MAKE) --jobs=2 lint test-python

lint: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest tensorclose._native
	cargo fmt --check
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --locked --workspace --all-targets -- -D warnings

test-rust:
	cargo test --locked --profile checked --package tensorclose-core

test-python: build
	$(BIN)/pytest --quiet --numprocesses=2 --dist=loadfile

# Every pair of 16-bit floats through the screen.
test-exhaustive:
	cargo test --locked --release --package tensorclose-core --lib -- --ignored

test-gpu: build
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('No CUDA device.')"
	$(BIN)/pytest --quiet -m gpu tests benches/test_cuda.py --benchmark-quiet

bench: build .venv/.peers
	$(BIN)/pytest --quiet benches --benchmark-quiet

build: .venv/.dev
	$(BIN)/maturin develop --release --locked

.venv/.created:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"
	touch $@

.venv/.dev .venv/.peers: .venv/.%: pyproject.toml .venv/.created
	$(BIN)/pip install --quiet --group $*
	touch $@
