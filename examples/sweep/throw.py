"""Prints a row of CSV: how far a ball flies, for a line like "0.01 45" of drag and angle."""

import math
import sys

GRAVITY = 9.81
SPEED = 30
STEP = 1e-4


def distance(drag: float, degrees: float) -> float:
    x = y = 0.0
    vx, vy = SPEED * math.cos(math.radians(degrees)), SPEED * math.sin(math.radians(degrees))
    while y >= 0:
        braking = drag * math.hypot(vx, vy)
        vx -= braking * vx * STEP
        vy -= (braking * vy + GRAVITY) * STEP
        x += vx * STEP
        y += vy * STEP
    return x


if __name__ == "__main__":
    drag, degrees = map(float, sys.argv[1].split())
    print(f"{drag:g},{degrees:g},{distance(drag, degrees):.2f}")
