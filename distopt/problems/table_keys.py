"""The keys with which a campaign or job file says how a table, or a source, is read."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FiniteFloat

from distopt.settings import Settings

CellValue = FiniteFloat | str
ShownValue = Annotated[CellValue, BeforeValidator(lambda v: str(v) if isinstance(v, bool) else v)]
"""A table shows a truth value as a word, and not as 1 or 0."""


class TableKeys(Settings):
    """The options of `distopt.tables.read_table`. Each settles what a table leaves open."""

    sheet: str | None = None
    columns: list[str] | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    percent: Literal["shown", "stored"] | None = None
    means: dict[str, CellValue | dict[str, CellValue]] | None = None
    summaries: list[str] | None = None
    where: dict[str, ShownValue | list[ShownValue]] | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """The keys that are set, as arguments for `read_table`."""
        return self.model_dump(include=set(TableKeys.model_fields), exclude_none=True)


class SourceTable(TableKeys):
    """A `[[sources]]` entry: results from elsewhere, which only inform the model."""

    name: str = Field(min_length=1)
    table: str
    rename: dict[str, str] = Field(default={})
    """The study's name for each column that the table names otherwise."""
    defaults: dict[str, ShownValue] = Field(default={})
    """The value of each variable that the table does not record, or leaves empty."""
