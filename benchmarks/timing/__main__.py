"""Time every method on every kind of space through each interface, and every other command.

    python -m benchmarks.timing [PART ...]

Run it on an idle machine. It prints a Markdown table for each part.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import commands, features, rounds, sweeps

PARTS = {
    "rounds": rounds.tables,
    "features": features.table,
    "sweeps": sweeps.table,
    "commands": commands.table,
    "limits": commands.refusals,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parts = parser.parse_args().parts or list(PARTS)
    for part in set(parts) - set(PARTS):
        parser.error(f"there is no part {part!r}")
    for part in parts:
        with TemporaryDirectory() as scratch:
            print(f"## {part}\n\n{PARTS[part](Path(scratch))}\n", flush=True)


if __name__ == "__main__":
    main()
