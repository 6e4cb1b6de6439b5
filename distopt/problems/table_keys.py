"""The keys with which a campaign or job file says how a table is read."""

from typing import Any, Literal

from pydantic import FiniteFloat

from distopt.settings import Settings


class TableKeys(Settings):
    """The options of `distopt.tables.read_table`. Each settles what a table leaves open."""

    sheet: str | None = None
    columns: list[str] | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    percent: Literal["shown", "stored"] | None = None
    means: dict[str, FiniteFloat | str | dict[str, FiniteFloat | str]] | None = None
    summaries: list[str] | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """The keys that are set, as arguments for `read_table`."""
        return self.model_dump(include=set(TableKeys.model_fields), exclude_none=True)
