"""Networks for an Ultralytics export of open size, each padding a picture only as much as the stride requires."""

import functools
from collections.abc import Callable

from . import _native

_REMEMBERED_PICTURES = 8


class FittedNetworks:
    """A cache of networks by picture size. `load((width, height))` reads the model, and `make` builds its network."""

    def __init__(
        self, load: Callable[[tuple[int, int]], _native.Model], make: Callable[[_native.Model], _native.Network]
    ) -> None:
        @functools.lru_cache(_REMEMBERED_PICTURES)
        def network_for(picture: tuple[int, int]) -> tuple[tuple[int, ...], _native.Network]:
            model = load(picture)
            return tuple(model.inputs[0][1]), make(model)

        self.network_for = network_for
        """Takes a picture's (width, height). Returns the input shape and the network for it."""
