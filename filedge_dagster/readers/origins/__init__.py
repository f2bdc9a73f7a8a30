"""The columns whose values come from outside the rows: the path, a record, the file or its manifest."""
