#!/usr/bin/env bash
# Build the wheel from the sdist, install it as a user would, and run the main job with it.
# Needs uv and the project's test tools on the PATH, as test.sh has them.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

uv build --quiet --out-dir "$scratch"
wheel=$(echo "$scratch"/*.whl)
diff <(find resources -type f | sort) <(python -m zipfile -l "$wheel" | grep -o 'moonkeep/resources/[^ ]*' | cut -d/ -f2- | sort)

# CC=false: the install must not need a compiler.
CC=false UV_TOOL_DIR=$scratch/tools UV_TOOL_BIN_DIR=$scratch/bin \
    uv tool install --quiet --python "$(<.python-version)" "$wheel"
MOONKEEP_UNDER_TEST=$scratch/bin/moonkeep packaging/desktop.sh pytest -q tests/e2e/test_installed.py
