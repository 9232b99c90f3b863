name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  lower-bounds:
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"

      - name: Install the oldest version of each dependency that pyproject.toml allows
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq --yes libegl1 libgl1 libxkbcommon0 libdbus-1-3 libfontconfig1 fonts-dejavu-core
          python -m pip install uv
          uv venv
          uv pip install --resolution lowest-direct -e ".[test,bench]"

      - name: Tests
        run: .venv/bin/python -m pytest -q -n auto

  check:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-latest, macos-latest]
        python: ["3.15", "3.x"]  # the oldest, and the newest release
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      BUNDLE: ${{ matrix.python == '3.15' && (github.ref_type == 'tag' || github.event_name == 'workflow_dispatch') }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          check-latest: true
          cache: pip

      - name: Lint, types, wheel and tests
        if: runner.os == 'Linux'
        run: bash .ci/run

      - name: Tests
        if: runner.os != 'Linux'
        run: python packaging/launch.py test -q

      - name: Install the wheel builder
        run: python -m pip install build

      - name: Wheel
        if: runner.os != 'Linux'
        run: python packaging/check_install.py wheel

      - name: Build and try the application
        if: env.BUNDLE == 'true'
        run: |
          python packaging/build_app.py
          tar -czf "icltune-$RUNNER_OS.tar.gz" -C dist icltune  # an artifact alone would lose links and modes

      - uses: actions/upload-artifact@v6
        if: env.BUNDLE == 'true'
        with:
          name: icltune-${{ runner.os }}
          path: icltune-${{ runner.os }}.tar.gz
          compression-level: 0
