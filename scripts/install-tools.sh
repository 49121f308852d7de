#!/bin/sh
# Installs those of the named programs that are missing, from apt, Homebrew or conda-forge, and says so first.
set -eu

have() { command -v "$1" >/dev/null 2>&1; }

missing=""
for program in "$@"; do
    have "$program" || missing="$missing $program"
done
[ -n "$missing" ] || exit 0

as_root=""
[ "$(id -u)" = 0 ] || as_root=sudo
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

if have apt-get && { [ -z "$as_root" ] || { have sudo && { [ -z "$conda" ] || sudo -n true 2>/dev/null; }; }; }; then
    packages=$(echo "$missing" | sed 's/c++/g++/')
    echo "Installing$packages with apt."
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
elif have brew; then
    packages=$(echo "$missing" | sed 's/iverilog/icarus-verilog/; s/c++/gcc/')
    echo "Installing$packages with Homebrew."
    brew install $packages
elif [ -n "$conda" ]; then
    packages=$(echo "$missing" | sed 's/c++/cxx-compiler/')
    echo "Installing$packages from conda-forge into .tools; outside make, put .tools/bin on your PATH."
    [ -d .tools/conda-meta ] && verb=install || verb=create
    "$conda" "$verb" -y -q -p "$PWD/.tools" --override-channels -c conda-forge $packages
else
    echo "Cannot install$missing: that needs apt with root or sudo, Homebrew, or conda." >&2
    exit 1
fi
