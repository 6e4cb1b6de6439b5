"""One measured number, with its error or as a bound."""

import math
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from distopt.errors import InputError

Censoring = Literal["<", ">"]
CENSORING: dict[int, Censoring | None] = {-1: "<", 0: None, 1: ">"}
"""What each `side` stands for."""

_SIDES: dict[str | None, int] = {mark: number for number, mark in CENSORING.items()}
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_BOUND = re.compile(r"(?:(<<|<=?|=<|[≤≦⩽≪])|>>|>=?|=>|[≥≧⩾≫])\s*(.+)")
_PLUS_MINUS = re.compile(r"±|\+ ?/ ?-|\+-")
_BRACKETED = re.compile(r"\(([^()]+)\)(.*)")


class Parts(NamedTuple):
    """The parts of a measurement such as `450 ± 12` or `<0.1`, still as text."""

    value: str
    error: str = ""
    censored: Censoring | None = None


def split_measurement(text: str) -> Parts:
    """Split off an error or a bound. Text that has neither is returned whole, as the value.

    Example:
        >>> split_measurement("(1.2 +/- 0.1)e3")
        Parts(value='1.2e3', error='0.1e3', censored=None)
    """
    if bound := _BOUND.fullmatch(text := text.strip()):
        return Parts(bound[2], censored="<" if bound[1] else ">")
    inner, factor = found.groups() if (found := _BRACKETED.fullmatch(text)) else (text, "")
    parts = [part.strip() for part in _PLUS_MINUS.split(inner)]
    if len(parts) != 2 or not all(parts):
        return Parts(text)
    return Parts(parts[0] + factor, parts[1] + factor)


@dataclass(frozen=True)
class Measurement:
    """A result that is more than a number.

    Args:
        value: What was measured, or the bound of a censored result. NaN: not measured.
        sd: Its known standard deviation.
        censored: `"<"` if the true value lies below `value`, and `">"` if above.

    Example:
        >>> Measurement.parse("450 ± 12")
        Measurement(value=450.0, sd=12.0, censored=None)
        >>> print(Measurement(0.1, censored="<"))
        <0.1
    """

    value: float
    sd: float | None = None
    censored: Censoring | None = None

    def __post_init__(self) -> None:
        if self.sd is not None and not 0 <= self.sd < math.inf:
            raise InputError(f"sd must be a finite number from 0; found {self.sd!r}")
        if self.censored not in (None, "<", ">"):
            raise InputError(f'censored must be "<", ">" or None; found {self.censored!r}')

    def __str__(self) -> str:
        error = "" if self.sd is None or self.censored else f" ± {self.sd:.12g}"
        return f"{self.censored or ''}{self.value:.12g}{error}"

    @classmethod
    def parse(cls, text: str) -> "Measurement | None":
        """Read `"450 ± 12"`, `"<0.1"` or `">1000"`. Any other text, a bare number too, is None."""
        value, error, censored = split_measurement(text)
        if not (error or censored) or not all(map(_NUMBER.fullmatch, (value, error or "0"))):
            return None
        return cls(float(value), float(error) if error else None, censored)


def side(censored: str | None) -> int:
    """Return where the true value lies: -1 below the one recorded, 1 above, or 0 at it."""
    return _SIDES[censored]
