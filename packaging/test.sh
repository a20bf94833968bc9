#!/usr/bin/env bash
# Run every check, three at a time, installing what they need first.
# --quick omits the tests that run an agent client, and does not download the clients.
set -euo pipefail
case "$*" in
    "") is_quick=false ;;
    --quick) is_quick=true ;;
    *) echo "Usage: $0 [--quick]" >&2 && exit 2 ;;
esac
# shellcheck source=packaging/setup.sh
source "$(dirname "$0")/setup.sh"
cd "$project"

install_packages "${qt_packages[@]}" "${test_packages[@]}"
install_uv
echo "Installing Python packages into $project/.venv" >&2
# Tests start hundreds of processes, and each would compile its imports anew.
unset PYTHONDONTWRITEBYTECODE
uv sync --quiet --inexact
if $is_quick; then
    biome="npx --yes @biomejs/biome@$(node -p 'require("./package.json").devDependencies["@biomejs/biome"]')"
else
    echo "Installing the agent clients into $project/node_modules" >&2
    npm install --loglevel error --no-audit --no-fund >&2
    biome=node_modules/.bin/biome
fi
PATH=$project/.venv/bin:$PATH

# A desktop for each run, since tests move the pointer and take the focus.
pytest="packaging/desktop.sh pytest -q"
previous_dsh="--with deepseek-harness-sdk==0.1.5rc1 --with deepseek-harness-runtime-bin==0.1.5rc1"
# The slowest checks come first, so that the parallel runs end together.
checks=("$pytest tests/integration")
if ! $is_quick; then
    checks+=(
        "$pytest tests/e2e --ignore tests/e2e/test_installed.py --ignore-glob 'tests/e2e/test_dsh_*'"
        "$pytest tests/e2e/test_dsh_*"
        "packaging/check_wheel.sh"
        "uv run --quiet --no-sync $previous_dsh python -m pytest -q tests/e2e/test_dsh_relay.py"
    )
fi
checks+=(
    "$pytest --ignore tests/integration --ignore tests/e2e"
    "ruff check . && ruff format --check . && lint-imports --no-logo && $biome check --error-on-warnings"
)
for platform in linux win32 darwin; do
    checks+=("mypy --platform $platform --cache-dir .mypy_cache/$platform")
done

run_check() { # Prints the output in one piece, once the check has ended.
    local log status=passed
    log=$(mktemp)
    bash -c "$1" >"$log" 2>&1 || status=FAILED
    printf '\n== %s in %ds: %s\n%s\n' "$status" "$SECONDS" "$1" "$(<"$log")"
    rm "$log"
    [ $status = passed ]
}
export -f run_check

# shellcheck disable=SC2016
if ! printf '%s\0' "${checks[@]}" | xargs -0 -n 1 -P 3 bash -c 'run_check "$1"' check; then
    printf '\nSome checks FAILED: see above.\n'
    exit 1
fi
printf '\nAll checks passed in %ds.\n' "$SECONDS"
