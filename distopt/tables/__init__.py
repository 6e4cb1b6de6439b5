"""The one reader and writer of users' CSV files and workbooks."""

from distopt.tables.cells import Cell, fold, is_balance, is_blank, is_error, split_cell
from distopt.tables.grid import WORKBOOKS
from distopt.tables.layout import read_table
from distopt.tables.messages import key, listing, meaning
from distopt.tables.spellings import ELEMENTS, match_level, merge_spellings, near_miss
from distopt.tables.table import Table
from distopt.tables.write import Dialect, check_format, write_table

__all__ = [
    "ELEMENTS",
    "WORKBOOKS",
    "Cell",
    "Dialect",
    "Table",
    "check_format",
    "fold",
    "is_balance",
    "is_blank",
    "is_error",
    "key",
    "listing",
    "match_level",
    "meaning",
    "merge_spellings",
    "near_miss",
    "read_table",
    "split_cell",
    "write_table",
]
