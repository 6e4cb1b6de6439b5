"""One batch of four from a study's data: in Python, and through `distopt campaign suggest`."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.arena.harness import markdown
from benchmarks.timing.clock import Cost, of_function
from benchmarks.timing.inputs import SIZES, Input, landscape, write_designs
from distopt import Study
from distopt.cli import main
from distopt.methods import METHODS


def in_python(given: Input, method: str) -> Callable[[], object]:
    """The work beneath `suggest`, which also predicts what it proposes."""
    designs, values = given.measured()

    def work() -> None:
        study = Study(given.space(), method, initial=8, cautious=True)
        study.tell(designs, values)
        study.predict(study.ask(4))

    return work


def in_campaign(given: Input, method: str, scratch: Path) -> Callable[[], object]:
    folder = Path(mkdtemp(dir=scratch))
    write_designs(folder / "table.csv", *given.measured())
    text = f'table = "table.csv"\nmethod = "{method}"\n{given.declaration()}'
    if given.listed:
        write_designs(folder / "pool.csv", given.listed, landscape(given.space(), given.listed))
        text += 'candidates = "pool.csv"\n'
    (folder / "c.toml").write_text(text + 'goals = [{ column = "y", direction = "minimize" }]\n')
    return suggesting(folder / "c.toml")


def suggesting(campaign: Path) -> Callable[[], object]:
    def work() -> None:
        with redirect_stdout(io.StringIO()):
            try:
                main(["campaign", "suggest", str(campaign), "-n", "4"])
            except SystemExit as ended:
                if ended.code:
                    raise RuntimeError(f"suggest failed on {campaign}") from None

    return work


def tables(scratch: Path) -> str:
    python, campaign = [], []
    for kind, sizes in SIZES.items():
        usual: list[Cost] = []
        for size in (None, *sizes):
            given = Input(kind).grown(size) if size else Input(kind)
            name = f"{kind}, {size} × 10" if size else f"**{kind}**"
            plain = [of_function(in_python, given, method) for method in METHODS]
            whole = [of_function(in_campaign, given, method, scratch) for method in METHODS]
            usual = usual or plain
            cells = [
                f"{now.seconds / before.seconds:.1f}×" if size else f"{now.seconds:.2f}"
                for now, before in zip(plain, usual, strict=True)
            ]
            python.append([name, *cells, f"{max(cost.mib for cost in plain):.0f}"])
            added = [f"{b.seconds / a.seconds - 1:+.0%}" for a, b in zip(plain, whole, strict=True)]
            campaign.append([name, *added, f"{max(cost.mib for cost in whole):.0f}"])
    header = ["Space", *METHODS, "Peak MiB"]
    return (
        f"CPU seconds in Python, and their growth:\n\n{markdown(header, python)}\n\n"
        f"What `campaign suggest` adds:\n\n{markdown(header, campaign)}"
    )
