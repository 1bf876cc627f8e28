#!/bin/sh
# Installs the programs that the tests need and this machine lacks. `task test` runs it.
# Usage: install.sh FOLDER, where FOLDER receives Node if the machine's own is missing or too old.
set -eu
node_dir=$1
PATH=$node_dir/bin:$PATH

has() { command -v "$1" >/dev/null; }
has_compilers() { has cc && has c++; }
has_redis() { "${HUSHGRAM_REDIS_SERVER:-redis-server}" --version 2>/dev/null | grep -Eq ' v=([7-9]|[1-9][0-9])\.'; }
# Debian packages ensurepip apart from Python, and venv fails without it.
has_python() { python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null; }
has_node() {
  # The shell may remember a Node that a newer one now hides.
  hash -r
  has npm && node --version 2>/dev/null | grep -Eq '^v(20\.(1[2-9]|[2-9][0-9])|2[1-9]|[3-9][0-9])\.'
}

as_root() { if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi; }

# Takes the packages' names for apt, dnf and Homebrew.
# shellcheck disable=SC2086 # The last two are lists of words.
from_system() {
  if has apt-get; then
    # One unreachable source fails the update, although the others may have the package.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get satisfy -y -qq --no-install-recommends --no-remove "$1"
  elif has dnf; then
    as_root dnf install -y $2
  elif has brew && [ -n "$3" ]; then
    brew install $3
  else
    return 1
  fi
}

# Debian 12 and Ubuntu 24.04 have only Node 18.
node_from_conda() {
  for conda in micromamba mamba conda; do
    if has $conda; then
      rm -rf "$node_dir"
      $conda create -y -q -p "$node_dir" --override-channels -c conda-forge nodejs=20
      return
    fi
  done
  return 1
}

# A failed install is not fatal here, since the checks at the end name all that is still missing.
has_compilers || from_system 'gcc, g++, libc6-dev' 'gcc gcc-c++' '' || true
has_redis || from_system 'redis-server (>= 5:7)' redis redis || true
has_python || from_system python3-venv python3 python || true
has_node || node_from_conda || true
has_node || from_system 'nodejs (>= 20.12), npm' 'nodejs npm' node || true

missing=
has_compilers || missing="$missing\n  C and C++ compilers (on macOS, run xcode-select --install)"
has_redis || missing="$missing\n  Redis 7 or later"
has_python || missing="$missing\n  Python 3.9 or later, with venv"
has_node || missing="$missing\n  Node 20.12 or later, with npm"
if [ -n "$missing" ]; then
  printf 'The tests need these, which could not be installed. Install them, then run this again:%b\n' "$missing" >&2
  exit 1
fi
