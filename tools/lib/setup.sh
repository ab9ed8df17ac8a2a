# shellcheck shell=bash
# Sourced by the tools: moves to the project's root, and installs what a tool needs and the machine lacks.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

step() { echo "== $*" >&2; }

# Runs a command as root, with the caller's PATH, where GCC 16 and CMake 4.4 are.
as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || die "'$1' needs root, and there is no sudo. Run this as root."
    sudo --preserve-env env "PATH=$PATH" "$@"
  fi
}

# install_packages GROUP...: the missing Debian packages of those groups in tools/packages.txt.
install_packages() {
  local group package missing=()
  while read -r group package _; do
    [[ " $* " == *" $group "* ]] || continue
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done < <(grep '^[a-z]' tools/packages.txt)
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || die "this is not Debian. Install the equivalents of: ${missing[*]}"
  step "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# install_venv GROUP [PYTHON]: build/venvs/GROUP, with that dependency group of pyproject.toml.
install_venv() {
  local venv=build/venvs/$1
  [[ $venv/installed -nt pyproject.toml ]] && return
  step "Installing the Python packages of group '$1' in $venv"
  [[ -x $venv/bin/pip ]] || "${2:-/usr/bin/python3}" -m venv "$venv"
  "$venv/bin/pip" install --quiet --upgrade pip
  "$venv/bin/pip" install --quiet --upgrade --group "$1"
  touch "$venv/installed"
}

# unpack_kernel VERSION META_PACKAGE: for a QEMU guest.
unpack_kernel() {
  local folder=build/kernels/$1 package
  [[ -d $folder/boot ]] && return
  step "Unpacking Linux $1 in $folder"
  mkdir -p "$folder"
  package=$(apt-cache depends "$2" | awk '/Depends: linux-image/ { print $2; exit }')
  (cd "$folder" && apt-get download -qq "$package" && dpkg-deb --extract ./*.deb . && rm ./*.deb)
}

# build_targets TARGET...
build_targets() {
  command -v cmake >/dev/null || die "there is no cmake. leakd needs CMake 4.4 and GCC 16 on PATH."
  [[ -f build/build.ninja ]] || cmake --preset default --log-level=WARNING
  cmake --build --preset default --parallel "$(nproc)" --target "$@"
}
