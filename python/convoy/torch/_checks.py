"""Checks a constructor's arguments. Each error names the argument, and each result is made of plain ints."""

import operator

from ..errors import InvalidArgumentError
from .functional import Pair, pair


def count(name: str, value: int, least: int = 1) -> int:
    try:
        whole = operator.index(value)
    except TypeError:
        raise InvalidArgumentError(f"{name} must be an integer, not {value!r}") from None
    if whole < least:
        raise InvalidArgumentError(f"{name} must be at least {least}, not {whole}")
    return whole


def odd_count(name: str, value: int) -> int:
    whole = count(name, value)
    if whole % 2 == 0:
        raise InvalidArgumentError(f"{name} must be odd, not {whole}")
    return whole


def divisor(name: str, value: int, **multiples: int) -> int:
    whole = count(name, value)
    for other, multiple in multiples.items():
        if multiple % whole:
            raise InvalidArgumentError(f"{name} must divide {other}, and {whole} does not divide {multiple}")
    return whole


def sizes(name: str, value: Pair, least: int = 1) -> tuple[int, int]:
    try:
        height, width = pair(value)
    except (TypeError, InvalidArgumentError):
        raise InvalidArgumentError(f"{name} must be one integer or two, not {value!r}") from None
    return count(name, height, least), count(name, width, least)
