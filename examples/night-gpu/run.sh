#!/usr/bin/env bash
# Queues training that gets a GPU only at night. It needs a server with a worker that has one.
set -euo pipefail

# A task that is stopped in the morning waits for the next night, and starts from its checkpoint.
towline submit --name training --gpus 1 --window "${WINDOW:-23:00-07:00}" --grace 1m \
  --log 'night-%{INSTANCE_ID}.log' -- python3 train.py "${EPOCHS:-1000}"
towline why last
