"""What an evaluation gives: its outputs as plain JSON values, or the reason that it has none."""

import dataclasses
import json
import traceback
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distopt.errors import DistoptError
from distopt.measurements import Measurement

MAX_LINE_BYTES = 16 << 20


@dataclass(frozen=True)
class Evaluation:
    outputs: dict[str, Any] = field(default_factory=dict)
    """All that the objective returned or printed last. A bare number is `{"value": number}`."""
    error: str | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    """Its captured output and its `keep` files, by their relative names."""
    left_out: tuple[str, ...] = ()
    """The `keep` files that were too large or could not be read. `files` has a note of them."""


class EvaluationFailed(DistoptError):
    """The objective gave no outputs for one design."""


def of_value(value: Any) -> dict[str, Any]:
    """Read what a function returned."""
    if isinstance(converted := plain(value), dict):
        return converted
    if isinstance(value, str) and Measurement.parse(value):
        return {"value": converted}
    if not isinstance(value, str | bytes):
        while isinstance(converted, list) and len(converted) == 1 and hasattr(value, "shape"):
            [converted] = converted
        if isinstance(converted, int | float):
            return {"value": float(converted)}
    raise EvaluationFailed(f"it must return a number or a dict; found {value!r}")


def of_last_line(output: bytes) -> dict[str, Any]:
    """Read what a command printed."""
    line = output.rstrip().rpartition(b"\n")[2].strip().decode(errors="replace")
    if Measurement.parse(line):
        return {"value": line}
    with suppress(ValueError, RecursionError):
        return of_value(json.loads(line) if line.startswith("{") else float(line))
    if not line:
        found = ", and it printed nothing"
    elif len(output) >= MAX_LINE_BYTES and b"\n" not in output.rstrip():
        found = f" of up to {MAX_LINE_BYTES >> 20} MiB"
    else:
        found = ""
    raise EvaluationFailed(f"its last line must be a number or a JSON object{found}")


def plain(value: Any) -> Any:
    """Convert to what JSON holds. What has no such form becomes its text."""
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(each) for key, each in value.items()}
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return plain({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
        # A named tuple, pandas' containers, and arrays and their scalars.
        for method in ("_asdict", "to_dict", "tolist"):
            if hasattr(value, method) and type(new := getattr(value, method)()) is not type(value):
                return plain(new)
    if isinstance(value, list | tuple | Set):
        return [plain(each) for each in value]
    if hasattr(value, "__float__"):
        with suppress(TypeError, ValueError):
            return float(value)
    return plain(str(value))


def describe(error: BaseException) -> str:
    """Name an exception, and the line that raised it."""
    if isinstance(error, DistoptError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    text = f"{type(error).__name__}: {error}{place}"
    return text.encode(errors="replace").decode()
