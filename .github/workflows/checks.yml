name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - uses: actions/cache@v6
        with:
          path: ~/.cache/moonkeep-tests
          key: encoder-${{ hashFiles('app/moonkeep/recall/model/*.py') }}
      - run: bash .ci/run

  # Most tests need X11 or Unix signals. These run the unit tests, then the bundle as a user would.
  bundle:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python -m pip install uv==0.14.1
      - run: packaging/bundle/build.sh
      - run: uv run pytest -q tests/unit
      - run: uv run pytest -q tests/e2e/test_installed.py
        env:
          MOONKEEP_UNDER_TEST: ${{ github.workspace }}/dist/moonkeep/moonkeep${{ runner.os == 'Windows' && '.exe' || '' }}
      # An artifact keeps neither links nor the executable bit.
      - run: tar -C dist -czf moonkeep.tar.gz ${{ runner.os == 'macOS' && 'Moonkeep.app' || 'moonkeep' }}
      - uses: actions/upload-artifact@v7
        with:
          name: moonkeep-${{ runner.os }}
          path: moonkeep.tar.gz
