#!/usr/bin/env bash
# Runs the graph in job.toml. It needs a server with a worker.
set -euo pipefail

job=$(towline --output-mode quiet job submit-file job.toml)
towline job wait "$job"
cat report.txt
