"""A comparison's results as a page, a spreadsheet and a table in the terminal."""
