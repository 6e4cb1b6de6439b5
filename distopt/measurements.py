"""One measured number, with its error or as a bound."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from distopt.errors import InputError

Censoring = Literal["<", ">"]

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TEXT = re.compile(
    rf"(?P<bound>[<>]=?|[≤≥])?\s*(?P<value>[-+]?{_NUMBER})\s*(?:(?:±|\+/?-)\s*(?P<sd>{_NUMBER}))?"
)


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
        error = "" if self.sd is None else f" ± {self.sd:.12g}"
        return f"{self.censored or ''}{self.value:.12g}{error}"

    @classmethod
    def parse(cls, text: str) -> "Measurement | None":
        """Read `"450 ± 12"`, `"<0.1"` or `">1000"`. Any other text, a bare number too, is None."""
        found = _TEXT.fullmatch(text.strip())
        if not found or not (found["bound"] or found["sd"]):
            return None
        side: Censoring | None = found["bound"] and ("<" if found["bound"][0] in "<≤" else ">")
        return cls(float(found["value"]), float(found["sd"]) if found["sd"] else None, side)


def side(censored: str | None) -> int:
    """Return where the true value lies: -1 below the one recorded, 1 above, or 0 at it."""
    return {"<": -1, ">": 1, None: 0}[censored]
