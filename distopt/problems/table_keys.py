"""The keys with which a campaign or job file says how a table is read."""

from typing import Any, Literal

from pydantic import Field, FiniteFloat

from distopt.settings import Settings

CellValue = FiniteFloat | str


class TableKeys(Settings):
    """The options of `distopt.tables.read_table`. Each settles what a table leaves open."""

    sheet: str | None = None
    columns: list[str] | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    percent: Literal["shown", "stored"] | None = None
    means: dict[str, CellValue | dict[str, CellValue]] | None = None
    summaries: list[str] | None = None
    where: dict[str, CellValue | list[CellValue]] | None = None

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
    defaults: dict[str, CellValue] = Field(default={})
    """The value of each variable that the table does not record, or leaves empty."""
