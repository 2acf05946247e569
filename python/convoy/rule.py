"""What counts as a change from one frame to the next."""

import os
from dataclasses import KW_ONLY, dataclass

from . import _native
from .errors import InvalidArgumentError


@dataclass(frozen=True)
class Rule:
    """A change rule. The fields that are set replace those of `base`."""

    base: str | os.PathLike[str] | None = None
    """ "off", "lossless", "auto", or a profile's path. By default "auto" when `keep` is set, and else "lossless"."""
    _: KW_ONLY
    keep: float | str | None = None
    """The accuracy that audits hold, such as 0.98 or "38dB". "auto" and a profile have their own."""
    level: float | None = None
    """An input pixel changed when a channel moved by more than this many 255ths of the input's range, whatever
    the light and the noise."""
    radius: int | None = None
    """Changed input pixels grow to squares of this radius."""
    layer_threshold: float | None = None
    """A share of each layer's root mean square (RMS). A layer publishes a pixel when the RMS of its channels'
    differences is over a third of that."""
    refresh_period: int | None = None
    """If above zero, every so many frames one is computed in full."""
    back_off: bool = True
    """Whether frames are computed in full while that is faster than running sparse."""
    sweep_period: int | None = None
    """Changes that stay under the thresholds are applied within this many frames. Zero turns that off."""
    audits: bool = True
    """False runs a profile without auditing its accuracy."""


Delta = Rule | str | os.PathLike[str] | None
"""A `Rule`, a value of `Rule.base`, or "off" or None to compute every frame in full."""


def choose(delta: Delta) -> _native.RuleChoice:
    choice = _native.RuleChoice()
    rule = delta if isinstance(delta, Rule) else Rule("off" if delta is None else delta)
    if rule.keep is not None:
        choice.keep = _native.parse_keep(str(rule.keep))
    base = "lossless" if rule.base is None and rule.keep is None else rule.base
    if isinstance(base, str) and base in _native.RuleBase.__members__:
        choice.base = _native.RuleBase[base]
    elif base is not None and _is_path(base):
        choice.use_profile(encode_path(base))
    elif base is not None:
        raise InvalidArgumentError(f"delta is 'off', 'lossless', 'auto', a profile's path or a Rule, not {base!r}")
    choice.level, choice.radius, choice.layer_threshold = rule.level, rule.radius, rule.layer_threshold
    choice.refresh_period, choice.back_off = rule.refresh_period, rule.back_off
    choice.sweep_period, choice.audits = rule.sweep_period, rule.audits
    return choice


def _is_path(base: object) -> bool:
    """A plain word that names no file is more likely a mistyped rule."""
    if isinstance(base, str):
        return "." in base or "/" in base or os.path.exists(base)
    return isinstance(base, os.PathLike)


def encode_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidArgumentError(f"the path {path!r} holds a null byte")
    return encoded
