"""Environment variables that reach an evaluation, and nothing that is stored."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, quote_plus

from distopt.errors import InputError

MIN_CHARACTERS = 4
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh"}


class Secrets:
    """Read where the job is started, and carried to each node with the objective."""

    def __init__(self, names: Sequence[str]) -> None:
        self.values = {name: os.environ.get(name, "") for name in names}
        for name, value in self.values.items():
            if not value:
                # A key pasted in place of its name must not be echoed.
                shown = name if re.fullmatch(r"[A-Za-z_]\w*", name) else "an entry"
                raise InputError(
                    f"secrets: {shown} is not set in this shell. "
                    "List the variable's name, and export it before you run the job."
                )
            if len(value.strip()) < MIN_CHARACTERS:
                raise InputError(
                    f"secrets: {name} has fewer than {MIN_CHARACTERS} characters, so masking it "
                    "would spoil other output. Put it under `env`."
                )
        forms = {
            os.fsencode(form)
            for value in map(str.strip, self.values.values())
            for form in (
                value,
                repr(value)[1:-1],
                json.dumps(value)[1:-1],
                quote(os.fsencode(value)),
                quote_plus(os.fsencode(value)),
            )
        }
        self._forms = sorted(forms, key=len, reverse=True)
        self.longest = max(map(len, forms), default=0)

    def fill(self, command: Sequence[str]) -> list[str]:
        """Replace `$NAME` and `${NAME}`, except in a shell's script: the shell does that safely."""

        def value(match: re.Match[str]) -> str:
            return self.values.get(match[1] or match[2], match[0])

        words, shell = [], False
        for before, word in zip(["", *command], command, strict=False):
            if shell and re.fullmatch(r"-[a-z]*c", before):
                words.append(word)
            else:
                words.append(re.sub(r"\$\{(\w+)\}|\$(\w+)", value, word))
            shell = shell or os.path.basename(word) in _SHELLS
        return words

    def mask(self, data: Any) -> Any:
        """Overwrite each secret in bytes, text or JSON values. A binary file keeps its layout."""
        if not self._forms:
            return data
        if isinstance(data, bytes):
            for form in self._forms:
                data = data.replace(form, b"*" * len(form))
            return data
        if isinstance(data, str):
            return self.mask(data.encode(errors="replace")).decode(errors="replace")
        if isinstance(data, dict):
            return {self.mask(key): self.mask(each) for key, each in data.items()}
        return [self.mask(each) for each in data] if isinstance(data, list) else data
