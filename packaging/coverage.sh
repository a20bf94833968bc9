#!/usr/bin/env bash
# Print the tests' line and branch coverage, subprocesses included, and write build/coverage/index.html.
# Arguments go to pytest. Run packaging/test.sh once first: it installs the tools.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.venv/bin:$PATH

coverage erase
packaging/desktop.sh coverage run -m pytest -q "$@"
coverage html --quiet
coverage report
