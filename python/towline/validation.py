"""Checks of what users pass for a task."""

import os
from collections.abc import Sequence


class ValidationException(Exception):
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
