"""Prints the mean squared distance of random walks on a grid, which is near their length."""

import os
import random
from statistics import fmean

STEPS = 100
WALKS = 500

# With its id for a seed, a task gives the same result if it has to run again.
generator = random.Random(int(os.environ["TOWLINE_TASK_ID"]))
ends = (sum(generator.choices([1, -1, 1j, -1j], k=STEPS)) for _ in range(WALKS))
print(fmean(abs(end) ** 2 for end in ends))
