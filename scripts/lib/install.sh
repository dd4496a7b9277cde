# shellcheck shell=bash

# ensure_installed COMMAND DEBIAN_PACKAGE HOMEBREW_FORMULA: installs the package unless COMMAND is on PATH.
ensure_installed() {
  command -v "$1" >/dev/null && return
  echo "Installing $1" >&2
  if command -v apt-get >/dev/null; then
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$2" >/dev/null
  elif command -v brew >/dev/null; then
    brew install "$3"
  else
    echo "Please install $1, then run this again." >&2
    return 1
  fi
}
