#!/usr/bin/env bash
# usage: bundle_libraries.sh PREFIX PROGRAM...
#
# Copies the shared libraries that the programs need into PREFIX/lib/leakd, with their licences. glibc is left to the
# machine that runs them, as its NVML and its user database must run on it.
set -euo pipefail
prefix=$1

# Not the compiler's own folder, as the licences come from Debian's packages.
LD_LIBRARY_PATH=/usr/lib/$(uname -m)-linux-gnu ldd "${@:2}" |
  awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|resolv)\.so/ { print $1, $3 }' | sort -u |
  while read -r name path; do
    install -D -m 644 --strip "$path" "$prefix/lib/leakd/$name"
    owners=$(dpkg-query --search "*${path#/usr}")
    package=${owners%%:*}
    install -D -m 644 "/usr/share/doc/$package/copyright" "$prefix/share/doc/leakd/bundled/$package"
  done
