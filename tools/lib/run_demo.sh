#!/usr/bin/env bash
# The part of tools/demo that needs root.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

readonly script=tests/workloads/demo_training.py head_start=5 patience=180
state=$(mktemp -d)
started=()
clean_up() {
  kill "${started[@]}" 2>/dev/null || true
  wait
  rm -rf "$state"
}
trap clean_up EXIT

leakctl() { build/bin/leakctl --socket "$state/leakd.sock" "$@"; }

python3 "$script" &
job=$!
started+=("$job")
step "Started $script as pid $job. It leaks, and has nothing of leakd in it."
sleep "$head_start"

build/bin/leakd --socket "$state/leakd.sock" --state-dir "$state" --config /dev/null --scope-pid "$job" \
  --metrics-listen off >"$state/log" 2>&1 &
daemon=$!
started+=("$daemon")
step "Started leakd $head_start s later. Nobody asks it for anything; it takes about half a minute."

SECONDS=0
shown=
until [[ $shown == LEAK ]]; do
  sleep 0.5
  kill -0 "$daemon" 2>/dev/null || die "leakd stopped: $(cat "$state/log")"
  ((SECONDS < patience)) || die "leakd named no line in $patience s: $(leakctl report "$job"; cat "$state/log")"
  if problem=$(leakctl status 2>/dev/null | grep -o 'unavailable: .*'); then die "probes are $problem"; fi
  verdict=$(leakctl report "$job" --json 2>/dev/null | sed -n 's/^ "verdict": "VERDICT_\(.*\)",$/\1/p') || continue
  [[ $verdict == "$shown" ]] || printf '%5d s  %s\n' "$SECONDS" "$verdict"
  shown=$verdict
done

step "leakctl report $job"
leakctl report "$job"
