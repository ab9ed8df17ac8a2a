#!/bin/sh
# A Slurm epilog. If the job grew or was killed for lack of memory, it leaves leakd's report beside the job's output,
# as leakd-JOB-NODE.txt and .html.
#
# Root only changes user here. The rest has the rights of the job's user, over files and at leakd's socket alike.

seconds_allowed=20
self=$(realpath "$0")
leakctl=${self%/*}/../../bin/leakctl

# The output's folder, then the job's working folder, which is all that `srun` has.
folders() {
  details=$(scontrol show job "$job")
  printf '%s\n' "$details" | sed -n '\|^ *StdOut=/dev/[^/]*$|d; s|^ *StdOut=\(/.*\)/[^/]*$|\1|p'
  printf '%s\n' "$details" | sed -n 's|^ *WorkDir=||p'
}

report() { "$leakctl" report --job "$selector" "$@"; }

# save FOLDER FORMAT SUFFIX. Whatever has the name is replaced, never followed or opened.
save() {
  draft=$(mktemp "$1/.leakd-XXXXXX") || return
  report --format "$2" >"$draft" && mv -fT "$draft" "$1/leakd-$job-$node.$3" && return
  rm -f "$draft"
  return 1
}

leave_report() {
  job=$1 node=$2
  # The job's cgroup, where there is one. Its number also fits the shell of `salloc`, which may live on.
  selector=slurm:$job
  report >/dev/null 2>&1 || selector=$job
  # Most jobs end here, and cost the controller no call.
  answer=$(report --json 2>&1) || [ $? = 1 ] || echo "$answer"
  printf '%s\n' "$answer" | grep -E '"(verdict|kind)": *"(VERDICT_|KIND_OOM_KILLED)' |
    grep -qvE 'VERDICT_(STEADY|UNKNOWN)' || return
  folders | while IFS= read -r folder; do
    save "$folder" text txt && save "$folder" html html && break
  done
}

case $1 in
  --as-user) leave_report "$2" "$3" ;;
  --as-root)
    # With SLURM_JOB_ID in their environment, leakd would take these processes for the job.
    env -i PATH="$PATH" ${SLURM_CONF:+SLURM_CONF="$SLURM_CONF"} \
      setpriv --reuid "$SLURM_JOB_UID" --regid "$SLURM_JOB_GID" --init-groups --no-new-privs \
      "$self" --as-user "$SLURM_JOB_ID" "$SLURMD_NODENAME" 2>&1 | head -n 20 | logger --tag leakd-epilog
    ;;
  # With KILL, timeout ends its whole group and itself, so it waits for no process that is stuck on a dead mount.
  *) cd / && timeout --signal KILL $seconds_allowed "$self" --as-root </dev/null >/dev/null 2>&1 ;;
esac
# Any other status would drain the node.
exit 0
