#!/usr/bin/env bash
# Install or upgrade the `moonkeep` command from this checkout, and list it in the applications menu.
set -euo pipefail
# shellcheck source=packaging/setup.sh
source "$(dirname "$0")/setup.sh"

install_packages "${qt_packages[@]}"
install_uv
cd "$project"
uv tool install --python "$python_version" --reinstall-package moonkeep --compile-bytecode .
[ "$(uname)" != Linux ] || "$(uv tool dir --bin)/moonkeep" launcher
