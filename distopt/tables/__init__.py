"""The one reader and writer of users' CSV files and workbooks."""

from distopt.tables.cells import fold, unit_of
from distopt.tables.layout import read_table
from distopt.tables.table import Table
from distopt.tables.write import check_format, write_table

__all__ = ["Table", "check_format", "fold", "read_table", "unit_of", "write_table"]
