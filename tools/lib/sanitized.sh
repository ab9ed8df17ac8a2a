#!/usr/bin/env bash
# usage: tools/lib/sanitized.sh asan|tsan COMMAND...
#
# Runs tests against that preset's programs. Fails if they do, or if any process that they start has a sanitizer's
# report, even one whose exit status and output nobody reads.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

# Workers and clients run as other users.
reports=$(mktemp -d -t leakd-sanitizer-XXXXXX)
trap 'rm -rf "$reports"' EXIT
chmod 1777 "$reports"
install -m 644 tests/tsan.supp "$reports/suppressions"
install -m 644 tests/lsan.supp "$reports/leaks"

export LEAKD_TEST_PRESET=$1
export ASAN_OPTIONS=log_path=$reports/report
export LSAN_OPTIONS=suppressions=$reports/leaks:print_suppressions=0
export UBSAN_OPTIONS=log_path=$reports/report:print_stacktrace=1
export TSAN_OPTIONS=log_path=$reports/report:suppressions=$reports/suppressions:atexit_sleep_ms=0
status=0
"${@:2}" || status=$?

if compgen -G "$reports/report.*" >/dev/null; then
  tail --verbose --lines=+1 "$reports"/report.* >"build/$1/reports.txt"
  grep -E '^SUMMARY|runtime error' "build/$1/reports.txt" | sort | uniq -c >&2 || true
  die "the sanitizer has reports, which are in build/$1/reports.txt"
fi
exit "$status"
