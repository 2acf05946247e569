"""An Ultralytics export of open size runs each picture with as little padding as its stride allows."""

import functools
from collections.abc import Callable

from . import _native

_REMEMBERED_PICTURES = 8


class FittedNetworks:
    """`load` reads the model for pictures of a width and a height."""

    def __init__(
        self, load: Callable[[tuple[int, int]], _native.Model], make: Callable[[_native.Model], _native.Network]
    ) -> None:
        @functools.lru_cache(_REMEMBERED_PICTURES)
        def network_for(picture: tuple[int, int]) -> tuple[tuple[int, ...], _native.Network]:
            model = load(picture)
            return tuple(model.inputs[0][1]), make(model)

        self.network_for = network_for
        """Gives the input's shape, and the network."""
