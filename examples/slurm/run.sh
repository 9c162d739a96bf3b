#!/usr/bin/env bash
# Runs many short tasks in a few Slurm allocations, which Towline submits as they are needed.
# Start it on a login node, with what sbatch needs: ./run.sh --partition=cpu --account=lab
set -euo pipefail
cpus=${CPUS:-16}  # Of each allocation.
tasks=${TASKS:-1000}

# A server of its own, so that stopping it gives back these allocations and no others.
export TOWLINE_SERVER_DIR=$PWD/server
towline server start </dev/null >server.log 2>&1 &
towline server wait
trap 'towline server stop' EXIT

towline alloc add slurm --time-limit 30m --max-worker-count 2 --cpus "$cpus" \
  -- --cpus-per-task="$cpus" "$@"

# --time-request keeps tasks off an allocation that is about to end.
towline submit --name walks --array "1-$tasks" --time-request 1m --retries 2 --progress \
  --stdout 'results/%{TASK_ID}.txt' --stderr 'logs/%{TASK_ID}.txt:rm-if-finished' \
  -- python3 walk.py

awk '{ sum += $1 } END { print "mean squared distance:", sum / NR }' results/*.txt
