"""Fits a line by gradient descent. It stands for training that may take more than one night."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

EPOCHS = int(sys.argv[1])
CHECKPOINT = Path("checkpoint.json")
POINTS = [(x / 100, 3 * x / 100 + 1) for x in range(-100, 101)]

# SIGTERM comes when the window closes, or when someone more urgent needs the card.
must_stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: must_stop.set())

epoch, slope, offset = json.loads(CHECKPOINT.read_text()) if CHECKPOINT.exists() else (0, 0, 0)
print(f"from epoch {epoch} on {os.environ['CUDA_VISIBLE_DEVICES']}", flush=True)

while epoch < EPOCHS and not must_stop.is_set():
    for x, y in POINTS:
        error = slope * x + offset - y
        slope -= 0.01 * error * x
        offset -= 0.01 * error
    epoch += 1

# By way of a draft, so that a kill cannot leave half a checkpoint.
draft = CHECKPOINT.with_suffix(".draft")
draft.write_text(json.dumps([epoch, slope, offset]))
draft.replace(CHECKPOINT)
print(f"after epoch {epoch}: y = {slope:.3f} x + {offset:.3f}")
