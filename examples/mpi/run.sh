#!/usr/bin/env bash
# Runs an MPI program on whole nodes. It needs a server with that many workers in one group.
set -euo pipefail

mpicc -O2 pi.c -o pi
# mpirun needs neither -n nor a host file: it starts a rank for each cpu of the task's nodes.
towline run --nodes "${NODES:-2}" --time-limit 10m -- mpirun ./pi
