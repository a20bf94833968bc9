#!/usr/bin/env bash
# Run the Windows code under Wine, installing what it needs into build/wine first. Needs micromamba.
# Arguments go to pytest, and replace the default selection of tests.
set -euo pipefail
# shellcheck source=packaging/setup.sh
source "$(dirname "$0")/setup.sh"
cd "$project"

wine_directory=$project/build/wine
python_directory=$wine_directory/python
site_directory=$python_directory/Lib/site-packages
export WINEPREFIX=$wine_directory/prefix WINEDEBUG=-all LANG=C.UTF-8 ORT_DISABLE_TELEMETRY=1
export WINEDLLOVERRIDES='mshtml,winemenubuilder.exe,winedbg.exe,wbemprox=;ucrtbase=n,b;mscms=n'
export WINEPATH="Z:$python_directory;Z:$python_directory/Library/bin;Z:$python_directory/powershell"
export POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off
unset PYTHONDONTWRITEBYTECODE
unset HF_HUB_DOWNLOAD_TIMEOUT HF_HUB_ETAG_TIMEOUT # large values overflow the socket timeout on Windows

build_dll() { # build_dll NAME: compile the C source on standard input
    x86_64-w64-mingw32-gcc -shared -xc - -ladvapi32 -o "$python_directory/$1.dll"
}

build_stub_dll() { # build_stub_dll NAME IMPORTER PATTERN: each import that matches PATTERN returns 0
    x86_64-w64-mingw32-objdump -p "$site_directory/PySide6/$2" | grep -oE "$3" |
        sed 's/.*/long long &(){return 0;}/' | build_dll "$1"
}

install_packages wine wine64 gcc-mingw-w64-x86-64-win32 "${desktop_packages[@]}"
install_uv
if [ ! -e "$python_directory/powershell/pwsh.exe" ]; then
    command -v micromamba >/dev/null || { echo "$0: micromamba is not installed" >&2 && exit 2; }
    echo "Installing Python, Node.js and PowerShell for Windows into $python_directory" >&2
    micromamba create --quiet --yes --prefix "$python_directory" --platform win-64 --channel conda-forge \
        "python=$python_version" pip nodejs powershell >&2
fi
uv pip install --quiet --python "$python_version" --python-platform windows --link-mode copy \
    --target "$site_directory" --requirements pyproject.toml --group dev

# Wine 8 lacks these libraries, which Qt and Rust extensions import.
build_stub_dll icuuc Qt6Core.dll '(ucnv|UCNV)_\w+'
build_stub_dll mscms plugins/platforms/qwindows.dll '\w+(Color|Icc)Profile\w*'
build_dll bcryptprimitives <<<'char SystemFunction036(void *, int);
int ProcessPrng(void *buffer, int size) { return SystemFunction036(buffer, size); }'
# It also lacks CopyFile2, which shutil uses only if _winapi has it.
echo 'import _winapi; vars(_winapi).pop("CopyFile2", None)' >"$site_directory/wine.pth"

# Python does not start under Wine if its standard error is a file. A pipeline would wait for orphaned processes.
run_wine() {
    wine "$@" </dev/null &> >(cat)
}
export -f run_wine
trap 'wineserver --kill || true' EXIT # ends only the processes of WINEPREFIX

[ -d "$WINEPREFIX" ] || DISPLAY='' WINEDLLOVERRIDES="mscoree=;$WINEDLLOVERRIDES" run_wine winecfg -v win10
rm -f "$wine_directory"/*.whl
uv build --quiet --wheel --out-dir "$wine_directory"
wheels=("$wine_directory"/*.whl)
# Windows pip creates the .exe launchers.
DISPLAY='' run_wine "$python_directory/python.exe" -m pip install --quiet --disable-pip-version-check \
    --no-warn-script-location --no-index --no-deps --force-reinstall "Z:${wheels[0]}"
wineserver --kill || true # the next server connects to the virtual desktop

# The ignored files would double the run time: they start hundreds of processes, or are long property tests.
[ $# -gt 0 ] || set -- tests/{unit,windows,contract,integration} tests/e2e/test_installed.py \
    --ignore-glob=tests/integration/test_{'cli*','connect*',doctor,export,import,mcp,model_installer,'*_model'}.py
# PowerShell exits silently without a console, so pytest gets a hidden one.
start_with_console='import subprocess, sys
sys.exit(subprocess.call([sys.executable, *sys.argv[1:]], stdout=sys.stdout, creationflags=subprocess.CREATE_NO_WINDOW))'
# shellcheck disable=SC2016
packaging/desktop.sh bash -c 'unset QT_QPA_PLATFORM; run_wine "$@"' pytest \
    "$python_directory/python.exe" -c "$start_with_console" -m pytest -q "$@"
