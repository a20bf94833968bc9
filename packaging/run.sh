#!/usr/bin/env bash
# Run Moonkeep from this checkout, installing what it needs first. Arguments go to `moonkeep`.
set -euo pipefail
# shellcheck source=packaging/setup.sh
source "$(dirname "$0")/setup.sh"

install_packages "${qt_packages[@]}"
install_uv
[ -d "$project/.venv" ] || echo "Installing Moonkeep's Python packages into $project/.venv" >&2
uv sync --quiet --directory "$project" --no-default-groups --inexact --compile-bytecode
exec "$project/.venv/bin/moonkeep" "$@"
