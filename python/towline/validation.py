"""Checks of what users pass for a task."""

import os
from collections.abc import Sequence
from datetime import timedelta


class ValidationException(ValueError):
    """An argument cannot describe a task."""


def validate_args(args: str | Sequence[str]) -> list[str]:
    words = [args] if isinstance(args, str) else list(args)
    if not words:
        raise ValidationException("the command is empty; name a program")
    for index, word in enumerate(words):
        if not isinstance(word, str | os.PathLike):
            raise ValidationException(
                f"argument {index} of the command is {word!r}, of type {type(word).__name__}; "
                "it must be a string"
            )
    return [os.fspath(word) for word in words]


def check_whole(name: str, value: object, lowest: int = 0) -> int:
    if isinstance(value, int) and lowest <= value < 2**31:
        return value
    raise ValidationException(
        f"{name} is {value!r}; it must be a whole number from {lowest} to 2^31 - 1"
    )


def check_seconds(name: str, time: object) -> float:
    seconds = time.total_seconds() if isinstance(time, timedelta) else time or 0
    if isinstance(seconds, int | float) and seconds >= 0:
        return seconds
    raise ValidationException(f"{name} is {time!r}; it must be a timedelta, or seconds from 0 up")
