"""What a column's name and its values suggest about it, taken alone."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.campaign.bounds import common_step, last_digit
from distopt.errors import InputError
from distopt.tables import ELEMENTS, Table, fold, is_balance, is_blank, merge_spellings, split_cell


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Names are only clues: none of these words leaves out a column of numbers by itself.
TAGS = _words("""id no nr num number index idx name label code key uid #""")
BOOKKEEPING = _words("""sample specimen suggestion batch lot run trial experiment exp entry
    replicate rep repeat row order sequence iteration round seed plate well vial date timestamp day
    month year note notes remark remarks comment comments description ref reference url doi link
    file filename operator author user analyst by who status page unnamed week barcode serial
    versuch probe datum bemerkung bemerkungen kommentar essai échantillon remarque remarques
    commentaire muestra fecha observaciones 序号 编号 日期 备注 備考""")
SAMPLES = _words("""sample specimen experiment exp entry run trial barcode versuch probe essai
    échantillon muestra 序号 编号""")
CATEGORIES = _words("""catalyst cat ligand solvent base acid additive substrate reagent precursor
    dopant support binder polymer monomer electrolyte anion cation metal element material gas
    atmosphere type kind method route mode grade supplier source electrode halide quench medium
    oxidant salt surfactant crucible mould mold shape pattern orientation geometry
    katalysator lösungsmittel catalyseur solvant catalizador disolvente 催化剂 溶剂 触媒""")
SETTINGS = _words("""t temp temperature time duration hours minutes pressure speed rate power
    anneal annealing ph dose concentration conc load voltage current flow ratio thickness amount
    input content equiv equivalents eq passes cycles layers steps count setpoint angle feed rpm""")
QUANTITIES = SETTINGS | _words(
    "size mass weight volume length width height area diameter loading density"
)
RESULTS = _words("""ys uts el hv strength hardness elongation ductility modulus toughness yield
    conductivity resistivity efficiency overpotential porosity roughness selectivity conversion
    lifetime ee pce bandgap capacity purity activity phase phases outcome score rank measured
    observed result response output predicted calculated calc mean std stdev sd error err
    uncertainty chance purpose extrapolates total sum cost price vec entropy enthalpy mismatch
    delta δ ω omega electronegativity melting tm tg tc curie liquidus solidus colour color
    appearance morphology observation success""")

VERDICTS = _words("""yes no pass fail passed failed ok good bad true false""")
SWITCHES = _words("""yes no y n true false on off with without none ja nein oui non sí 是 否""")
ERRORS = _words("""sd s d std stdev stddev dev deviation standard error errors err uncertainty unc
    se sem stderr sigma σ u δ stabw fehler 误差 标准差""")

_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[A-Z][a-z]{2,8})[-/. ](?:19|20)\d\d)\b.*"
    r"|\d{4}-\d\d-\d\dT.*|20\d\d(?:0[1-9]|1[0-2])[0-3]\d"
)
MOST_LEVELS = 40
"""The most distinct numbers that still look chosen by hand."""
REPEATING = 0.6
"""Values repeat if the distinct ones are at most this share of the rows, and 3 √rows."""
PLANNED_STEPS, ROUNDED_STEPS = 30, 20
"""The most steps that chosen values span: of a coarse step, and of just their last digit."""
MOST_CODES = 12
_ODD_AMOUNTS = (7, 11, 13, 17, 19)
"""Nobody doses in these, but a list of codes runs through them."""
_SERIAL_1982 = 30_000
"""A spreadsheet counts days from 1900, so a date's number is above this."""
TYPICAL_ROWS = 50
"""How many rows show what kind of text a column holds."""


def words_of(name: str) -> list[str]:
    """Split a name, without its unit, into words. A formula such as AgNO3 stays one."""
    bare = re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", re.split(r"(?<=.)[(\[]", name)[0])
    words = re.findall(r"[^\W\d_]+\d*|#", bare.casefold())
    return [re.sub(r"(?<=\D{3})\d+|(?<=^t)\d+", "", word) for word in words]


def names_samples(name: str, texts: Sequence[str]) -> bool:
    """Say whether a column is like "Sample" or "Heat no.", and most of its cells differ."""
    words, given = set(words_of(name)), list(filter(None, texts))
    is_id = (words <= SAMPLES | TAGS or bool(words & TAGS)) and not words & (QUANTITIES | {"of"})
    return bool(words) and is_id and 2 * len(set(given)) > len(given)


def find_errors(table: Table, goal: str, goals: Sequence[str]) -> str | None:
    """Return the column of a goal's errors: "YS error", or "SD" or "±" just right of "YS"."""
    own, position = set(words_of(goal)) - {"mean", "average", "avg"}, table.names.index(goal)
    for j, name in enumerate(table.names):
        if name in goals or table.names.count(name) > 1:
            continue
        inside = re.sub(r"[()\[\]]", " ", name.replace(table.unit(goal), ""))  # YS (SD)
        words = set(words_of(inside)) - {"of", "in"}
        is_marked = "±" in name or "+/-" in name
        extra = words - own
        if own and own <= words:
            # Beside "predicted YS", "sd of YS" is a prediction's, pasted from a suggestion.
            is_error = extra <= ERRORS and f"predicted {name.removeprefix('sd of ')}" not in table
        else:  # Alone, a letter could be any quantity.
            is_error = (
                j == position + 1 and words <= ERRORS and (is_marked or len("".join(words)) > 1)
            )
        same_unit = fold(table.unit(name)) in ("", "%", fold(table.unit(goal)), *ERRORS)
        if is_error and (extra or is_marked) and same_unit and not _has_words(table, name):
            return name
    return None


def _has_words(table: Table, name: str) -> bool:
    """Say whether a column holds anything that is no error of measurement."""
    try:
        table.errors(name, np.ones(len(table), bool))
    except InputError:
        return True
    return False


@dataclass(frozen=True, eq=False)
class DraftColumn:
    """One column. Its cells are read leniently, since it may turn out not to be used."""

    name: str
    position: int
    unit: str
    texts: list[str]
    numbers: Floats | None
    """None for a column of text."""

    @classmethod
    def of(cls, table: Table, name: str) -> "DraftColumn":
        position = table.names.index(name)
        numbers = table.likely_numbers(position) if table.is_numeric(name) else None
        column = cls(name, position, table.unit(name), table.texts(name), numbers)
        if column.names_a_category and column.unreadable:  # 1, 2, 3a
            return cls(name, position, column.unit, column.texts, None)
        return column

    def within(self, rows: Bools) -> "DraftColumn":
        """Return the column with its other rows emptied."""
        texts = [text if wanted else "" for text, wanted in zip(self.texts, rows, strict=True)]
        numbers = None if self.numbers is None else np.where(rows, self.numbers, np.nan)
        return replace(self, texts=texts, numbers=numbers)

    def level(self, row: int) -> Any:
        return self.spellings[self.texts[row]] if self.numbers is None else float(self.numbers[row])

    @cached_property
    def balance(self) -> Bools:
        """The rows that read "bal." or the like."""
        words = set(filter(is_balance, set(self.texts)))
        return np.array([text in words for text in self.texts], bool)

    @cached_property
    def has_errors_or_bounds(self) -> bool:
        """Say whether its numbers are measurements such as 450 ± 12 or <0.1."""
        return any(any(split_cell(text)[1:]) for text in set(self.texts[:TYPICAL_ROWS]))

    @property
    def says_yes_or_no(self) -> bool:
        return any(level.casefold() in SWITCHES for level in self.spellings.values())

    @cached_property
    def words(self) -> list[str]:
        return words_of(self.name)

    def says(self, vocabulary: Set[str]) -> bool:
        return not vocabulary.isdisjoint(self.words)

    def shares_a_word(self, other: "DraftColumn") -> bool:
        return self.says(set(other.words))

    @property
    def is_element(self) -> bool:
        return len(self.words) == 1 and self.words[0].capitalize() in ELEMENTS

    @property
    def is_tagged(self) -> bool:
        """Say whether the name is like "ID" or "Heat no.", and not "Number of passes"."""
        return self.says(TAGS) and "of" not in self.words

    @property
    def names_a_category(self) -> bool:
        return self.says(CATEGORIES) and not self.says(QUANTITIES) and not self.unit

    @property
    def names_a_setting(self) -> bool:
        return (self.says(SETTINGS) or self.names_a_category) and not self.says(RESULTS)

    @property
    def names_bookkeeping(self) -> bool:
        """Say whether the name is like "Batch no." or "Source", and not "Batch size"."""
        words = [word for word in self.words if word not in TAGS]
        if words in (["source"], ["data", "source"]):
            return True
        last = words[-1] if words else ""
        return self.says(BOOKKEEPING) and last not in QUANTITIES | CATEGORIES

    @cached_property
    def values(self) -> Floats:
        """The numbers that are there."""
        return np.empty(0) if self.numbers is None else self.numbers[~np.isnan(self.numbers)]

    @property
    def zeros(self) -> Bools:
        return np.asarray(self.numbers == 0)

    @cached_property
    def unreadable(self) -> list[str]:
        gaps: list[int] = (
            [] if self.numbers is None else np.flatnonzero(np.isnan(self.numbers)).tolist()
        )
        return [self.texts[i] for i in gaps if not is_blank(self.texts[i])]

    @cached_property
    def gaps(self) -> int:
        """How many rows have no value. Among texts, "n/a" may be a level."""
        return self.texts.count("") if self.numbers is None else sum(map(is_blank, self.texts))

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The level that each text stands for."""
        return merge_spellings(text for text in self.texts if text)

    @cached_property
    def codes(self) -> Ints:
        """A number for each row, the same where the value is; ascending with numeric values."""
        levels = [self.spellings.get(t, t) for t in self.texts] if self.numbers is None else None
        return np.unique(np.array(levels or self.numbers), return_inverse=True)[1]

    @cached_property
    def distinct(self) -> int:
        if self.numbers is None:
            return len(set(self.spellings.values()))
        return len(np.unique(self.values))

    @property
    def is_whole(self) -> bool:
        """Say whether it holds whole numbers without a unit, as labels and codes are."""
        return len(self.values) > 0 and not self.unit and bool((self.values % 1 == 0).all())

    @property
    def is_dates(self) -> bool:
        texts = self.texts[:TYPICAL_ROWS]
        serial = self.says({"date", "timestamp"}) and self.values.min(initial=np.inf) > _SERIAL_1982
        return bool(serial) or 2 * sum(bool(_DATE.fullmatch(text)) for text in texts) > len(texts)

    @property
    def counts_up(self) -> bool:
        """Say whether it rises down the table in ones, as days and batches do."""
        rises = np.diff(self.values)
        steady = self.is_whole and self.distinct > 3 and rises.min() >= 0
        return bool(steady and np.median(rises[rises > 0]) == 1)

    @cached_property
    def digits(self) -> float:
        """The mean number of significant digits. A value that is computed needs more."""
        typed = (f"{abs(value):.9e}"[:11].replace(".", "") for value in np.unique(self.values))
        return sum(len(text.rstrip("0")) for text in typed) / max(self.distinct, 1)

    @cached_property
    def is_planned(self) -> bool:
        """Say whether the values look chosen: a few that repeat, or all on one coarse step."""
        if self.numbers is None:
            return True
        values = self.values
        # Results too may often be 0, so the commonest value counts once.
        rows = len(values) - max(Counter(values.tolist()).values()) + 1
        few = max(min(REPEATING * rows, 3 * rows**0.5, MOST_LEVELS), min(3, len(values) / 2))
        # Any rounded number lies on the step of its last digit, so that step must be coarser.
        step = common_step(values)
        steps = PLANNED_STEPS if step > 4 * last_digit(values) else min(len(values), ROUNDED_STEPS)
        return bool(self.distinct <= few or step * steps >= np.ptp(values))

    @cached_property
    def is_coded(self) -> bool:
        """Say whether its numbers name things, so that there is nothing between two of them."""
        if not self.is_whole or self.says(QUANTITIES) or self.distinct > MOST_LEVELS:
            return False
        if self.names_a_category or self.is_tagged:
            return True
        # Amounts are customary numbers, such as 1, 2, 5, 10. Codes are counted, with some missing,
        # or long and irregular, as the alloys 2024, 6061 and 7075 are.
        levels = np.unique(self.values)
        dense = self.distinct > max(4, 0.6 * (np.ptp(levels) + 1))
        odd = np.isin(levels, _ODD_AMOUNTS).any()
        skips = np.ptp(levels) >= self.distinct and common_step(levels) == 1
        few = self.distinct <= min(MOST_CODES, len(self.values) / 2.5)
        grades = levels[0] > 1000 and np.mean(levels % 10 > 0) > 0.5 and np.ptp(levels) > 1000
        return bool(few and (grades or (skips and levels[0] >= 0 and (dense or odd))))
