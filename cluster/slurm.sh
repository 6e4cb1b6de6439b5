#!/usr/bin/env bash
# A Ray cluster for the length of one SLURM allocation. With distopt's venv active:
#   sbatch cluster/slurm.sh JOB.toml RESULTS [OPTIONS OF distopt run]
# If the time runs out, submit it again to go on. The dashboard listens on the first node's
# loopback, and every port wants the token in ~/.ray/auth_token, so nodes must share the home folder.
#SBATCH --job-name=distopt
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=12:00:00
set -euo pipefail

job=${1:?usage: sbatch cluster/slurm.sh JOB.toml RESULTS}
out=${2:?usage: sbatch cluster/slurm.sh JOB.toml RESULTS}
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
head=$(getent ahostsv4 "$first" | awk 'NR == 1 { print $1 }')
port=$((20000 + SLURM_JOB_ID % 3000 * 4)) # apart from other jobs on the same node
scratch=$(mktemp -d /tmp/distopt.XXXXXX)

# The workers go first, and through scancel: signalling srun would kill them before they clean up.
finish() {
    set +e
    scancel --quiet --signal TERM "$SLURM_JOB_ID"
    for _ in $(seq 30); do kill -0 "${workers:-}" 2>/dev/null && sleep 1; done
    jobs -p | xargs -r kill 2>/dev/null
    wait
    rm -rf "$scratch"
}
trap finish EXIT

if [ -z "${RAY_AUTH_TOKEN:-}" ]; then
    ray get-auth-token --generate >/dev/null
    export RAY_AUTH_TOKEN_PATH=${RAY_AUTH_TOKEN_PATH:-$HOME/.ray/auth_token}
fi
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
common=(--block --object-store-memory 500000000
    --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0)

# With this file in its home folder, the head does not ask cloud metadata addresses where it is.
# Nothing of yours runs on the head: the first node also gets a worker, with your own home folder.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
env HOME="$scratch" DISTOPT_REAL_HOME="$HOME" PYTHONUSERBASE="${PYTHONUSERBASE:-$HOME/.local}" \
    ray start --head --node-ip-address "$head" --port $port --temp-dir "$scratch" \
    --num-cpus 0 --num-gpus 0 --memory 1 --dashboard-host 127.0.0.1 --dashboard-port $((port + 1)) \
    --metrics-export-port $((port + 2)) --ray-client-server-port $((port + 3)) \
    --disable-usage-stats "${common[@]}" &
until (: <"/dev/tcp/$head/$((port + 2))") 2>/dev/null; do # the last of its ports to open
    kill -0 $! # fails, and ends the script, if the head has
    sleep 1
done

# An evaluation sees the allocation's id and nothing else of its shape. So `mpirun` stays on its
# own node, and `srun` asks for one task, or what it is told to, on any one node that has room.
worker() {
    local name
    for name in $(compgen -e -X '!SLURM_*'); do
        case $name in SLURM_JOB_ID | SLURM_CONF* | SLURM_CLUSTER_NAME) ;; *) unset "$name" ;; esac
    done
    export SLURM_EXACT=1 SLURM_JOB_NUM_NODES=1
    scratch=$(mktemp -d /tmp/distopt.XXXXXX)
    trap 'rm -rf "$scratch"' EXIT
    trap : TERM # SLURM signals Ray too, so wait for it
    ray start --temp-dir "$scratch" "$@"
}
# With --overlap the workers hold none of SLURM's CPUs or memory, which those steps need.
srun --overlap --cpu-bind none --cpus-per-task "$SLURM_CPUS_PER_TASK" \
    bash -c "$(declare -f worker); worker \"\$@\"" worker \
    --address "$head:$port" --num-cpus "$SLURM_CPUS_PER_TASK" "${common[@]}" &
workers=$!

echo "Dashboard: ssh -L 8265:127.0.0.1:$((port + 1)) $first"
echo "Metrics: $head:$((port + 2))"
distopt run "$job" --out "$out" --address "$head:$port" --wait 300 "${@:3}"
