# shellcheck shell=bash
# shellcheck disable=SC2034
# Sourced by the other scripts: installs missing dependencies on Debian or Ubuntu, and prints them first.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# `uv tool install` ignores .python-version, so scripts pass it with --python. uv downloads it if it is missing.
python_version=$(<"$project/.python-version")

# The shared libraries that Qt's wheel links against, and one font.
qt_packages=(
    libbrotli1 libdbus-1-3 libegl1 libfontconfig1 libfreetype6 libgl1 libglib2.0-0 libgssapi-krb5-2
    libwayland-cursor0 libx11-6 libx11-xcb1 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0
    libxcb-render-util0 libxcb-render0 libxcb-shape0 libxcb-shm0 libxcb-sync1 libxcb-util1
    libxcb-xfixes0 libxcb-xkb1 libxcb1 libxkbcommon-x11-0 libxkbcommon0 fonts-dejavu-core
)

# The virtual desktop of desktop.sh.
desktop_packages=(dbus-daemon openbox procps trayer xauth xcompmgr xdotool xvfb)

# That desktop, and the programs that tests run on it.
test_packages=(
    "${desktop_packages[@]}"
    chromium desktop-file-utils fcitx5 fcitx5-pinyin fonts-noto-cjk fonts-noto-core git libglib2.0-bin syncthing
    x11-utils xdg-desktop-portal
)

install_packages() { # install_packages NAME...
    command -v apt-get >/dev/null || return 0
    local installed name missing=() elevate=()
    # Names that a package provides count too: newer releases have renamed some libraries.
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | grep '^installed ' | tr -s ', ' '\n')
    for name in "$@"; do
        grep -qxF "$name" <<<"$installed" || missing+=("$name")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing with apt-get: ${missing[*]}" >&2
    [ "$(id -u)" = 0 ] || elevate=(sudo)
    "${elevate[@]}" apt-get update -qq >&2
    "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_uv() {
    # Run it rather than look for it: a pyenv shim is on the PATH even where its program is not.
    uv --version >/dev/null 2>&1 && return 0
    local tools_directory=$project/.tools
    if [ ! -x "$tools_directory/bin/uv" ]; then
        # Any Python can install uv. Inside the project, pyenv's python3 would require .python-version.
        (cd / && python3 -c 'import ensurepip' 2>/dev/null) || install_packages ca-certificates python3 python3-venv
        echo "Installing uv into $tools_directory" >&2
        (cd / && python3 -m venv --clear "$tools_directory")
        "$tools_directory/bin/python" -m pip install --quiet uv==0.14.1 >&2
    fi
    # Alone in its directory, so that the Python beside it does not shadow the system's.
    mkdir -p "$tools_directory/path"
    ln -sf ../bin/uv "$tools_directory/path/uv"
    PATH=$tools_directory/path:$PATH
}
