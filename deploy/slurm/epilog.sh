#!/bin/sh
# A Slurm epilog. If the job grew or was killed for lack of memory, it leaves leakd's report beside the job's output,
# as leakd-JOB-NODE.txt and .html.
#
# Root only changes user here. The rest has the rights of the job's user, over files and at leakd's socket alike.

seconds_allowed=20
self=$(realpath "$0")
leakctl=${self%/*}/../../bin/leakctl

report() { "$leakctl" report --job "$SLURM_JOB_ID" "$@"; }

# The output's folder, then the job's working folder, which is all that `srun` has.
folders() {
  job=$(scontrol show job "$SLURM_JOB_ID")
  printf '%s\n' "$job" | sed -n 's|^ *StdOut=\(/.*\)/[^/]*$|\1|p'
  printf '%s\n' "$job" | sed -n 's|^ *WorkDir=||p'
}

# save FOLDER FORMAT SUFFIX. Whatever has the name is replaced, never followed or opened.
save() {
  draft=$(mktemp "$1/.leakd-XXXXXX") || return
  report --format "$2" >"$draft" && mv -fT "$draft" "$1/leakd-$SLURM_JOB_ID-$SLURMD_NODENAME.$3" && return
  rm -f "$draft"
  return 1
}

leave_report() {
  # Most jobs end here, and cost the controller no call.
  answer=$(report --json 2>&1) || [ $? = 1 ] || echo "$answer"
  printf '%s\n' "$answer" | grep -E '"(verdict|kind)": *"(VERDICT_|KIND_OOM_KILLED)' |
    grep -qvE 'VERDICT_(STEADY|UNKNOWN)' || return
  folders | while IFS= read -r folder; do
    save "$folder" text txt && save "$folder" html html && break
  done
}

case $1 in
  --as-user) leave_report ;;
  --as-root)
    env -i PATH="$PATH" ${SLURM_CONF:+SLURM_CONF="$SLURM_CONF"} SLURM_JOB_ID="$SLURM_JOB_ID" \
      SLURMD_NODENAME="$SLURMD_NODENAME" \
      setpriv --reuid "$SLURM_JOB_UID" --regid "$SLURM_JOB_GID" --init-groups --no-new-privs "$self" --as-user 2>&1 |
      head -n 20 | logger --tag leakd-epilog
    ;;
  # With KILL, timeout ends its whole group and itself, so it waits for no process that is stuck on a dead mount.
  *) cd / && timeout --signal KILL $seconds_allowed "$self" --as-root </dev/null >/dev/null 2>&1 ;;
esac
# Any other status would drain the node.
exit 0
