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
  check:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-latest, macos-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      BUNDLE: ${{ matrix.python == '3.11' && (github.ref_type == 'tag' || github.event_name == 'workflow_dispatch') }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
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
