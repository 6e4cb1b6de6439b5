#!/usr/bin/env bash
# A Ray cluster for the length of one SLURM allocation. With distopt's venv active:
#   sbatch cluster/slurm.sh JOB.toml RESULTS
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
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head=$(getent ahostsv4 "${nodes[0]}" | awk 'NR == 1 { print $1 }')
port=$((20000 + SLURM_JOB_ID % 4000 * 3)) # apart from other jobs on the same node
scratch=$(mktemp -d /tmp/distopt.XXXXXX)
steps=()
trap 'kill "${steps[@]}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

ray get-auth-token --generate >/dev/null
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
common=(--block --num-cpus "$SLURM_CPUS_PER_TASK" --object-store-memory 500000000
    --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0)

# With this file in its home folder, the head does not ask cloud metadata addresses where it is.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
ln -s "$HOME/.ray" "$scratch/.ray"
env HOME="$scratch" PYTHONUSERBASE="${PYTHONUSERBASE:-$HOME/.local}" \
    ray start --head --node-ip-address "$head" --port $port --temp-dir "$scratch" \
    --dashboard-host 127.0.0.1 --dashboard-port $((port + 1)) --ray-client-server-port $((port + 2)) \
    --disable-usage-stats "${common[@]}" &
steps+=($!)
for _ in $(seq 120); do
    if (: <"/dev/tcp/127.0.0.1/$((port + 1))") 2>/dev/null; then break; fi
    sleep 1
done

for node in "${nodes[@]:1}"; do
    srun --nodes 1 --ntasks 1 --cpus-per-task "$SLURM_CPUS_PER_TASK" --nodelist "$node" \
        ray start --address "$head:$port" "${common[@]}" &
    steps+=($!)
done

echo "Dashboard: ssh -L 8265:127.0.0.1:$((port + 1)) ${nodes[0]}"
distopt run "$job" --out "$out" --address "$head:$port" --wait 300
