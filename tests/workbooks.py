import openpyxl


def save_workbook(path, rows, merged=(), **cells):
    """A cell may be a pair of its value and its number format."""
    book = openpyxl.Workbook()
    for i, row in enumerate(rows, 1):
        for j, cell in enumerate(row, 1):
            value, code = cell if isinstance(cell, tuple) else (cell, "General")
            book.active.cell(i, j, None if value == "" else value).number_format = code
    for reference, value in cells.items():
        book.active[reference] = value
    for reference in merged:
        book.active.merge_cells(reference)
    book.save(path)
    return path
