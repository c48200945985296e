#!/bin/bash
# Run a command against a temporary single-node Slurm. Needs root, and Debian's slurm-wlm, munge and iproute2.
#
#     sudo scripts/with_slurm.sh .venv/bin/pytest -k slurm
#
# The daemons run in separate network and PID namespaces, so they are unreachable and exit with the command.
set -euo pipefail
if [ -z "${CONSPEC_SLURM:-}" ]; then
    CONSPEC_SLURM=$(mktemp -d)
    export CONSPEC_SLURM
    trap 'rm -rf "$CONSPEC_SLURM"' EXIT
    unshare --net --pid --fork --mount-proc --kill-child "$0" "$@"
    exit
fi

state=$CONSPEC_SLURM
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with only 127.0.0.1, glibc resolves no IPv4 addresses

export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=conspec
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state
SlurmdSpoolDir=$state
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=2
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=normal Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF

chmod 755 "$state"  # required by munged
mungekey --create --keyfile "$state/munge.key"
munged --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
    --log-file "$state/munge.log" --seed-file "$state/munge.seed"
slurmctld
slurmd
timeout 60 sh -c 'until sinfo --noheader --format=%t | grep -qx idle; do sleep 1; done' || { tail "$state"/*.log; exit 1; }
"$@"
