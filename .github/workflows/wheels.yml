# Keeps the sdist and the wheels as artifacts of the run, and publishes nothing.
name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install --yes qemu-user
      - name: Build a wheel from the sdist, audit both, and run it without AVX
        run: make test-wheel
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  wheel:
    name: ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2014"
          args: --release --locked --out dist
      - name: Run on the oldest Python
        run: |
          python -m pip install dist/*.whl
          python -I scripts/check_install.py
      - uses: actions/setup-python@v6
        with:
          python-version: 3.x
      - name: Run on the newest Python
        run: |
          python -m pip install dist/*.whl
          python -I scripts/check_install.py
      # abi3 does not cover a free-threaded Python, so that gets a wheel of its own.
      - uses: actions/setup-python@v6
        with:
          python-version: 3.14t
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2014"
          # On Linux the build runs in a container, which has its own Pythons.
          args: >-
            --release --locked --out dist --interpreter
            ${{ runner.os == 'Linux' && 'python3.14t' || 'python' }}
      - name: Run on the free-threaded Python
        run: |
          python -m pip install dist/*-cp314t-*.whl
          python -I scripts/check_install.py
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.target }}
          path: dist/*.whl
          if-no-files-found: error
