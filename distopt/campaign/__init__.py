"""Planning real experiments from a spreadsheet."""
