"""An evaluation's environment variables, with as many threads as fit its CPUs."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_DEFAULTS = {
    # Each launcher would pin its ranks to the first cores, on top of the other evaluations'.
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "I_MPI_PIN": "0",
    # What a program printed before it was killed would be lost in its buffer.
    "PYTHONUNBUFFERED": "1",
    "GFORTRAN_UNBUFFERED_PRECONNECTED": "y",
}
_LAUNCHERS = ("mpirun", "mpiexec", "srun")
_LAUNCH = re.compile(rf"\b(?:{'|'.join(_LAUNCHERS)})\b(?=(.*))")
_RANKS = re.compile(r"""(?<![\w-])(?:-n|--?np|--ntasks)["',=\s]*([1-9]\d{0,5})(?![\w$*{])""")
_COMMENT = re.compile(r'(?m)(?:^|\s)#.*|^[ \t]*"""(?s:.*?)"""')
_SCRIPT_BYTES = 1 << 20
_WRAPPER = """#!/bin/sh
if [ "$OMP_NUM_THREADS" = {threads} ]; then export {single}; fi
exec {launcher} "$@"
"""


def inherited(env: Mapping[str, str]) -> dict[str, str]:
    """Return this process's variables, under the job's own."""
    # "python" is then the one that runs distopt, whether or not its venv is activated.
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    return {**_DEFAULTS, **os.environ, "PATH": path, **env}


def for_threads(
    cpus: float, env: Mapping[str, str], command: Iterable[str], files: Iterable[Path], bin: Path
) -> dict[str, str]:
    """Return the variables that share `cpus` among the MPI ranks, if there are any.

    A launcher is looked for in the command, `env` and `files`. One that is started from elsewhere,
    such as an installed library, is met on the PATH by a wrapper, which is written into `bin`.
    """
    threads = max(1, int(cpus))
    variables = {"DISTOPT_CPUS": str(threads)}
    if threads > 1 and "OMP_NUM_THREADS" not in env:
        texts = [" ".join(command), *env.values(), *map(_script, files)]
        if launches := [rest for text in texts for rest in _LAUNCH.findall(text)]:
            threads = max(1, threads // max(_ranks(each, threads) for each in launches))
        else:
            variables["PATH"] = _wrap_launchers(threads, env, bin)
    # A list such as "4,2" is for nested OpenMP alone.
    count = env.get("OMP_NUM_THREADS", str(threads)).partition(",")[0]
    return variables | {name: env.get(name, count) for name in _THREADS}


def _ranks(arguments: str, otherwise: int) -> int:
    return sum(map(int, _RANKS.findall(arguments))) or otherwise


def _script(path: Path) -> str:
    """Return a script's code without its comments, or nothing for another kind of file."""
    with suppress(OSError):
        if path.suffix not in (".md", ".rst") and path.stat().st_size <= _SCRIPT_BYTES:
            data = path.read_bytes()
            if b"\0" not in data and any(name.encode() in data for name in _LAUNCHERS):
                return _COMMENT.sub("", data.decode(errors="replace"))
    return ""


def _wrap_launchers(threads: int, env: Mapping[str, str], bin: Path) -> str:
    path = inherited(env)["PATH"]
    single = " ".join(f"{name}=1" for name in _THREADS if name not in env)
    bin.mkdir()
    for name in _LAUNCHERS:
        if launcher := shutil.which(name, path=path):
            text = _WRAPPER.format(threads=threads, single=single, launcher=shlex.quote(launcher))
            (bin / name).write_bytes(os.fsencode(text))
            (bin / name).chmod(0o700)
    return os.pathsep.join([str(bin), path])
