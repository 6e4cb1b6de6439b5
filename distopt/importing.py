"""Import what the user names, and what is optional.

An objective's own process needs this module, so it imports little.
"""

import importlib
import importlib.util
import sys
import zlib
from pathlib import Path
from typing import Any

from distopt.errors import InputError, unknown

_EXTRAS = {"botorch": ["botorch", "cloudpickle"], "oracle": ["mendeleev", "sklearn", "torch"]}
_CPU_TORCH = (
    " On Linux, first run `pip install torch --index-url https://download.pytorch.org/whl/cpu`,"
    " or several GB of CUDA come with it."
)


def require_extra(extra: str, purpose: str) -> None:
    """Raise `InputError`, with the command that installs it, if an optional extra is missing."""
    if missing := [name for name in _EXTRAS[extra] if not importlib.util.find_spec(name)]:
        raise InputError(
            f"{purpose} needs {', '.join(missing)}, which distopt does not install by default. "
            f'In its clone, run `pip install ".[{extra}]"`.'
            + ("" if importlib.util.find_spec("torch") else _CPU_TORCH)
        )


def load_object(reference: str) -> Any:
    """Import the user's `"module:name"` or `"file.py:name"`."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"{reference!r} must look like 'module:name' or 'file.py:name'")
    try:
        module = (
            _run_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
        )
    except Exception as error:
        raise InputError(f"cannot import {source}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise unknown(f"name in {source}", name, (n for n in vars(module) if n[0] != "_"))
    return getattr(module, name)


def _run_file(path: Path) -> Any:
    """Import a file once, with its folder on the path as for a script."""
    path = path.resolve(strict=True)
    key = f"{path.stem}_{zlib.crc32(bytes(path) + path.read_bytes()):08x}"
    if key not in sys.modules:
        spec = importlib.util.spec_from_file_location(key, path)
        assert spec is not None
        assert spec.loader is not None
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        sys.modules[key] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[key])
        except BaseException:
            del sys.modules[key]
            raise
    return sys.modules[key]
