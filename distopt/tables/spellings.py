"""Which spellings of a level are one thing.

"Air" and "air " are. Co and CO are not, nor are the SMILES of benzene and cyclohexane, 5 mM and
5 mm, or n-butyl and N-butyl. Two spellings are merged only where they cannot be two things.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches

from distopt.tables.cells import SUPERSCRIPTS, fold

_SYMBOLS = """H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge
    As Se Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb
    Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am"""
ELEMENTS = tuple(_SYMBOLS.split())
# "tin" is the one element whose name spells a compound.
_FORMULA = re.compile(rf"(?:{'|'.join(ELEMENTS)})+|[Tt]in")
_AROMATIC_RING = re.compile(r"[bcnops]\]?([1-9]).*\1")
_SLIP_SIMILARITY = 0.8
"""That of a word of five letters to itself with one letter wrong, or with two swapped."""


def merge_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Map each text to its level: the commonest spelling that it cannot differ from."""
    levels: dict[str, list[str]] = {}
    merged = {}
    counts = Counter(texts)
    # Formulas come first, so that "co" is judged against both Co and CO.
    for text in sorted(counts, key=lambda text: (not _FORMULA.fullmatch(text), -counts[text])):
        alike = levels.setdefault(_plain(text).casefold(), [])
        if (level := match_level(text, alike)) is None:
            alike.append(level := text)
        merged[text] = level
    commonest: dict[str, str] = {}
    for text, _ in counts.most_common():
        commonest.setdefault(merged[text], text)
    return {text: commonest[merged[text]] for text in counts}


def match_level(text: str, levels: Iterable[str]) -> str | None:
    """Return the one of `levels` that `text` spells, or None if there is none or no telling."""
    plain = _plain(text)
    alike = [level for level in levels if _plain(level).casefold() == plain.casefold()]
    same = [level for level in alike if _plain(level) == plain] or [
        level for level in alike if not _case_matters(text, level)
    ]
    return text if text in same else same[0] if len(same) == 1 else None


def near_miss(text: str, levels: Iterable[str]) -> str | None:
    """Return the level for which `text` looks like a slip of the pen, if any.

    Names that differ in a number, such as "mould 1" and "mould 2", are no slips.
    """
    folded, typed = {fold(level): level for level in sorted(levels)}, fold(text)
    close = get_close_matches(typed, folded, n=1, cutoff=_SLIP_SIMILARITY)
    same_digits = close and re.sub(r"\D", "", typed) == re.sub(r"\D", "", close[0])
    return folded[close[0]] if same_digits else None


def _plain(text: str) -> str:
    """Drop what never tells two things apart: width, spacing and a closing full stop."""
    text = re.sub(rf"(?<=[0-9])(?=[{SUPERSCRIPTS}])", "^", text)
    text = unicodedata.normalize("NFKC", text).removeprefix("'")
    text = re.sub(r"(?<=[^\W\d_])-(?=[^\W\d_])|(?<=\w)\.$", "", text)
    # A gap between digits counts: R1_10 is not R11_0.
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[\s_]+", "_", text))


def _case_matters(one: str, other: str) -> bool:
    """Say whether two spellings that differ only in case could name different things."""
    if any(_AROMATIC_RING.search(text) and " " not in text for text in (one, other)):
        return True
    first, second = (
        re.findall(r"(\d ?)?([^\W\d_]+)(\d?)", unicodedata.normalize("NFKC", text))
        for text in (one, other)
    )
    for (number, a, count), (_, b, _) in zip(first, second, strict=False):
        locant = len(a) == 1 and not count
        milli_or_mega = number and len(a) <= 4 and a[0] in "mM" and a.lower() not in ("min", "ml")
        if a != b and (locant or milli_or_mega or all(map(_FORMULA.fullmatch, (a, b)))):
            return True
    return False
