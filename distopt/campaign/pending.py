"""The pending file: every suggestion made, and how rows of the table answer them.

The file stores only what the table cannot tell. Whether a suggestion has been answered is worked
out afresh each time, so that correcting or deleting a row corrects that too.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from pydantic import Field

from distopt.arrays import Floats
from distopt.campaign.file import Campaign, check_version
from distopt.campaign.record import Record
from distopt.errors import InputError, unknown
from distopt.files import replacing
from distopt.settings import Settings, parse
from distopt.space import Choice, Design, Mixture, Range, Variable

FORMAT = 1

CLOSE = 0.02
"""A row is close to a suggestion within this share of each range and of each mixture's total."""


class Suggestion(Settings):
    id: str = Field(pattern=r"^S[0-9]+$")
    batch: int
    made: date
    file: str
    """The file that it was written to, relative to the pending file."""
    written: bool = False
    """False until that file is known to be complete."""
    withdrawn: bool = False
    design: dict[str, bool | int | float | str]
    close_before: tuple[str, ...] = ()
    """Fingerprints of the rows that were already close, and so cannot be its answer."""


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
        with replacing(path) as draft:
            draft.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def having(self, changed: Sequence[Suggestion], **change: object) -> "Ledger":
        """Return a ledger in which these suggestions, new or not, have these values."""
        by_id = {each.id: each for each in self.suggestions}
        by_id.update({each.id: each.model_copy(update=change) for each in changed})
        return Ledger(suggestions=tuple(by_id.values()))

    def extended(self, designs: Sequence[Design], record: Record) -> list[Suggestion]:
        """Return these designs as the next batch, with ids that neither file has used."""
        used = [each.id for each in self.suggestions] + record.ids
        last = max((int(i[1:]) for i in used if re.fullmatch(r"S[0-9]{1,9}", i)), default=0)
        return [
            Suggestion(
                id=f"S{number}",
                batch=self.next_batch,
                made=date.today(),
                file="",
                design=design,
                close_before=sorted(
                    {_fingerprint(record.designs[i]) for i in _close_rows(record, design)}
                ),
            )
            for number, design in enumerate(designs, last + 1)
        ]

    @property
    def next_batch(self) -> int:
        return 1 + max((each.batch for each in self.suggestions if each.written), default=0)

    def pending(self, record: Record) -> list[Suggestion]:
        """Return the suggestions that no row answers and that the user has not withdrawn.

        A row answers the suggestion that it names or, naming none, the closest one.
        """
        ids, known = record.ids, {each.id for each in self.suggestions}
        named = set(ids)
        open_ = [each for each in self.suggestions if each.id not in named and not each.withdrawn]
        pairs = sorted(
            (distance, number, row)
            for number, each in enumerate(open_)
            if fits(each, record.campaign)
            for row, distance in _close_rows(record, each.design).items()
            if ids[row] not in known and _fingerprint(record.designs[row]) not in each.close_before
        )
        answered, spent = set(), set()
        for _, number, row in pairs:
            # Replicates are one answer, however many rows they fill.
            if number not in answered and record.groups[row] not in spent:
                answered.add(number)
                spent.add(record.groups[row])
        return [each for number, each in enumerate(open_) if number not in answered]


def fits(suggestion: Suggestion, campaign: Campaign) -> bool:
    """Say whether a suggestion is still in terms of the campaign's variables."""
    try:
        campaign.space.encode([suggestion.design])
    except InputError:
        return False
    return True


@contextmanager
def locked(campaign: Campaign, say: Callable[[str], None]) -> Iterator[Ledger]:
    """Yield the ledger, with other commands kept waiting. A kill releases the lock."""
    path = campaign.pending_file
    lock = FileLock(path.with_name(f".{path.stem}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        say(f"Waiting for another command on {campaign.path} to finish.")
        lock.acquire()
    try:
        yield Ledger.load(path)
    finally:
        lock.release()


def withdraw(path: Path, ids: Sequence[str] | None, say: Callable[[str], None]) -> list[Suggestion]:
    """Withdraw these pending suggestions, or all of them, and return them."""
    campaign = Campaign.load(path)
    with locked(campaign, say) as ledger:
        pending = {each.id: each for each in ledger.pending(Record.read(campaign))}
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


def _fingerprint(design: Design) -> str:
    text = repr(sorted((n, f"{v:.9g}" if isinstance(v, float) else v) for n, v in design.items()))
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _close_rows(record: Record, design: Design) -> dict[int, float]:
    """Return the rows that are close to a design in every variable, with their distances."""
    x = record.campaign.space.encode([design])[0]
    gaps = np.abs(record.x - x) / _tolerances(record.campaign.space.variables, x)
    rows = np.flatnonzero((gaps <= 1 + 1e-9).all(1))
    return dict(zip(rows.tolist(), np.linalg.norm(gaps[rows], axis=1).tolist(), strict=True))


def _tolerances(variables: Sequence[Variable], x: Floats) -> Floats:
    widths: list[float] = []
    for variable in variables:
        match variable:
            case Mixture():
                widths += [CLOSE * variable.total] * len(variable.names)
            case Range(log=True):
                widths.append(CLOSE * np.log(variable.high / variable.low) * x[len(widths)])
            case Range():
                widths.append(CLOSE * (variable.high - variable.low))
            case Choice():
                widths.append(0)
    return np.maximum(widths, 1e-9 * np.abs(x) + 1e-30)
