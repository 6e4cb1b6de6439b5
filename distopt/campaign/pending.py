"""The pending file: every suggestion made, and how rows of the table answer them.

The file stores only what the table cannot tell. Whether a suggestion has been answered is worked
out afresh each time, so that correcting or deleting a row corrects that too.
"""

import errno
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout
from pydantic import Field

from distopt.arrays import Floats
from distopt.campaign.file import Campaign
from distopt.campaign.record import Record, at_fidelity
from distopt.errors import InputError, check_version, unknown
from distopt.fidelities import KEY as FIDELITY
from distopt.files import replacing
from distopt.settings import Settings, parse
from distopt.space import Choice, Design, Mixture, Range, Variable

FORMAT = 1


class Closeness(NamedTuple):
    """How far a row may be from the suggestion that it answers."""

    share: float
    """Of each range's span, and of each mixture's total."""
    of_component: float
    """Of the span of a component's own bounds, where that is less."""


CLOSE = Closeness(0.02, 0.1)
ALIKE = Closeness(0.1, 0.25)
"""For a row that names the suggestion. Another campaign's suggestion may have the same id."""
_SHORT_OF_HALF = 0.49
"""Of the gap to the next level, so that no row is close to two levels."""


class Suggestion(Settings):
    id: str = Field(pattern=r"^S[0-9]+$")
    batch: int
    made: date
    file: str
    """The file that it was written to, relative to the pending file."""
    written: bool = False
    """False until that file is known to be complete."""
    withdrawn: bool = False
    design: dict[str, bool | int | float | str | None]
    fidelity: str | None = None
    close_before: tuple[str, ...] = ()
    """Fingerprints of the rows that were already close, and so cannot be its answer."""
    repeats: tuple[str, ...] = ()
    """Of a repeat, the fingerprints of the rows that had its very design, results included."""

    def asked(self, campaign: Campaign) -> Design:
        """Return the design as the campaign's study takes it.

        One that was suggested before there were fidelities is at the real one.
        """
        return at_fidelity(self.design, self.fidelity or campaign.fidelities.real)

    def part_of(self, record: Record) -> Record:
        """Return the rows that could answer it: those at its fidelity."""
        return record.cheaper.get(self.fidelity or "", record)


class Ledger(Settings):
    format: int = FORMAT
    suggestions: tuple[Suggestion, ...] = ()

    @classmethod
    def load(cls, path: Path) -> "Ledger":
        if not path.exists():
            return cls()
        try:
            data = json.loads(path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise InputError(
                f"{path} is damaged: {error}. Mend or restore it, or delete it to forget "
                "every pending suggestion."
            ) from None
        check_version(path, data.get("format") if isinstance(data, dict) else None, FORMAT)
        return parse(cls, data, str(path))

    def save(self, path: Path) -> None:
        optional = ("repeats", "fidelity")
        unset = ({key for key in optional if not getattr(each, key)} for each in self.suggestions)
        unused = {"suggestions": dict(enumerate(unset))}
        with replacing(path) as draft:
            draft.write_text(
                self.model_dump_json(indent=2, exclude=unused) + "\n", encoding="utf-8"
            )

    def having(self, changed: Sequence[Suggestion], **change: object) -> "Ledger":
        """Return a ledger in which these suggestions, new or not, have these values."""
        by_id = {each.id: each for each in self.suggestions}
        by_id.update({each.id: each.model_copy(update=change) for each in changed})
        return Ledger(suggestions=tuple(by_id.values()))

    def extended(self, designs: Sequence[Design], record: Record) -> list[Suggestion]:
        """Return these designs as the next batch, with ids that neither file has used."""
        used = [each.id for each in self.suggestions] + [i for p in record.parts for i in p.ids]
        last = max((int(i[1:]) for i in used if re.fullmatch(r"S[0-9]{1,9}", i)), default=0)
        batch = []
        for number, asked in enumerate(designs, last + 1):
            design = {name: asked[name] for name in record.campaign.space.names}
            fidelity = asked[FIDELITY] if record.fidelity else None
            part = record.cheaper.get(fidelity or "", record)
            close = {_fingerprint(part.designs[i], part) for i in _close_rows(part, design, CLOSE)}
            batch.append(
                Suggestion(
                    id=f"S{number}",
                    batch=self.next_batch,
                    made=date.today(),
                    file="",
                    design=design,
                    fidelity=fidelity,
                    close_before=sorted(close),
                    repeats=[_results_fingerprint(part, i) for i in part.rows_of(design)],
                )
            )
        return batch

    def contexts(self, campaign: Campaign) -> list[Design]:
        """Return the context of each suggestion, which may be one that no row has yet."""
        names = campaign.space.context
        return [{name: each.design.get(name) for name in names} for each in self.suggestions]

    @property
    def next_batch(self) -> int:
        return 1 + max((each.batch for each in self.suggestions if each.written), default=0)

    def pending(self, record: Record) -> list[Suggestion]:
        """Return the suggestions that no row answers and that the user has not withdrawn.

        A row answers the suggestion that it names, if it is like it, or else the closest one.
        """
        still = {each.id for part in record.parts for each in self._pending_in(part, record)}
        return [each for each in self.suggestions if each.id in still]

    def _pending_in(self, record: Record, whole: Record) -> list[Suggestion]:
        """Return those of them that are at the fidelity of `record`, a part of the `whole`."""
        own = [each for each in self.suggestions if each.part_of(whole) is record]
        naming = _naming_rows(record, own)
        named = {record.ids[row] for row in naming}
        open_ = [each for each in own if each.id not in named and not each.withdrawn]
        pairs = sorted(
            (distance, number, row)
            for number, each in enumerate(open_)
            for row, distance in _new_rows(record, each).items()
            if row not in naming
        )
        answered, spent = set(), set()
        for _, number, row in pairs:
            # Replicates are one answer, however many rows they fill, unless they were asked for.
            answer = ("row", row) if open_[number].repeats else ("design", record.groups[row])
            if number not in answered and answer not in spent:
                answered.add(number)
                spent.add(answer)
        return [each for number, each in enumerate(open_) if number not in answered]

    def misnamed(self, record: Record) -> Iterator[str]:
        """Yield a sentence for each pending suggestion whose id a row of another design has."""
        for each, part in product(self.pending(record), record.parts):
            if each.id in part.ids:
                rows = part.table.name_rows(np.array(part.ids) == each.id)
                same = each.part_of(record) is part
                other = "with another design, perhaps of another campaign"
                yield (
                    f"{each.id} stays pending: its id is in {rows}, but "
                    f"{other if same else 'at another fidelity'}. "
                    "If it will not be made, withdraw it."
                )


def _naming_rows(record: Record, suggestions: Sequence[Suggestion]) -> set[int]:
    """Return the rows that name a suggestion and are like it, as far as can still be told."""
    by_id: dict[str, list[int]] = {}
    for row, name in enumerate(record.ids):
        by_id.setdefault(name, []).append(row)
    naming = set()
    for each in suggestions:
        if rows := by_id.get(each.id):
            comparable = fits(each, record.campaign)
            naming |= set(_close_rows(record, each.design, ALIKE, rows) if comparable else rows)
    return naming


def fits(suggestion: Suggestion, campaign: Campaign) -> bool:
    """Say whether a suggestion is still in terms of the campaign's variables."""
    try:
        campaign.space.encode([suggestion.design])
    except InputError:
        return False
    return suggestion.fidelity in (None, *campaign.fidelities.costs)


@contextmanager
def locked(campaign: Campaign, say: Callable[[str], None]) -> Iterator[Ledger]:
    """Yield the ledger, with other commands kept waiting. A kill releases the lock."""
    path = campaign.pending_file
    try:
        lock = _acquired(FileLock(path.with_name(f".{path.stem}.lock")), campaign, say)
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        # A network drive may have no locks. There, the file's being there is the lock.
        lock = _acquired(SoftFileLock(path.with_name(f".{path.stem}.busy")), campaign, say)
    try:
        yield Ledger.load(path)
    finally:
        lock.release()


def _acquired(lock: BaseFileLock, campaign: Campaign, say: Callable[[str], None]) -> BaseFileLock:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        soft = (
            f" If there is none, delete {lock.lock_file}." if isinstance(lock, SoftFileLock) else ""
        )
        say(f"Waiting for another command on {campaign.path} to finish.{soft}")
        lock.acquire()
    return lock


def withdraw(path: Path, ids: Sequence[str] | None, say: Callable[[str], None]) -> list[Suggestion]:
    """Withdraw these pending suggestions, or all of them, and return them."""
    campaign = Campaign.load(path)
    with locked(campaign, say) as ledger:
        pending = {
            each.id: each
            for each in ledger.pending(Record.read(campaign.knowing(ledger.contexts(campaign))))
        }
        chosen = list(pending) if ids is None else list(dict.fromkeys(i.upper() for i in ids))
        for name in chosen:
            if not pending:
                raise InputError(f"{path}: nothing is pending, so {name!r} cannot be withdrawn.")
            if name not in pending:
                raise unknown("pending suggestion", name, pending)
        withdrawn = [pending[name] for name in chosen]
        if withdrawn:
            ledger.having(withdrawn, withdrawn=True).save(campaign.pending_file)
        return withdrawn


def _fingerprint(design: Design, record: Record) -> str:
    """Identify a row's values. Its context is left out, since that may be filled in later."""
    values = [(n, v) for n, v in design.items() if n not in record.campaign.space.context]
    text = repr(sorted((n, f"{v:.9g}" if isinstance(v, float) else v) for n, v in values))
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _results_fingerprint(record: Record, row: int) -> str:
    results = zip(record.campaign.goals.names, record.outcomes[row].tolist(), strict=True)
    return _fingerprint(record.designs[row] | dict(results), record)


def _new_rows(record: Record, suggestion: Suggestion) -> dict[int, float]:
    """Return the rows that have come close to a suggestion since it was made."""
    if not fits(suggestion, record.campaign):
        return {}
    repeated = Counter(suggestion.repeats)
    same = set(record.rows_of(suggestion.design)) if repeated else set()
    new = {}
    for row, distance in _close_rows(record, suggestion.design, CLOSE).items():
        if row in same:  # A further row of that design answers a repeat, as does a corrected one.
            repeated[_results_fingerprint(record, row)] -= 1
            is_new = repeated[_results_fingerprint(record, row)] < 0
        else:
            is_new = _fingerprint(record.designs[row], record) not in suggestion.close_before
        if is_new:
            new[row] = distance
    return new


def _close_rows(
    record: Record, design: Design, closeness: Closeness, among: Sequence[int] | None = None
) -> dict[int, float]:
    """Return the rows that are close to a design in all but its context, with their distances."""
    space = record.campaign.space
    x = space.encode([design])[0]
    rows = np.arange(len(record.x)) if among is None else np.array(among)
    gaps = np.abs(record.x[rows] - x) / _tolerances(space.variables, x, closeness)
    gaps = gaps[:, record.campaign.chosen]
    close = (gaps <= 1 + 1e-9).all(1)
    distances = np.linalg.norm(gaps[close], axis=1)
    return dict(zip(rows[close].tolist(), distances.tolist(), strict=True))


def _tolerances(variables: Sequence[Variable], x: Floats, closeness: Closeness) -> Floats:
    share, part = closeness
    widths: list[float] = []
    for variable in variables:
        match variable:
            case Mixture():
                spans = (
                    high - low or high or variable.total
                    for low, high in variable.components.values()
                )
                widths += [min(share * variable.total, part * span) for span in spans]
            case Range(log=True):
                widths.append(share * np.log(variable.high / variable.low) * x[len(widths)])
            case Range():
                widths.append(share * (variable.high - variable.low))
            case Choice(ordered=True):  # Never so wide that it reaches another level.
                gaps = np.abs(np.array(variable.every_level, float) - x[len(widths)])
                nearest = min(gaps[gaps > 0], default=0)
                widths.append(min(share * np.ptp(variable.levels), _SHORT_OF_HALF * nearest))
            case Choice():
                widths.append(0)
    return np.maximum(widths, 1e-9 * np.abs(x) + 1e-30)
