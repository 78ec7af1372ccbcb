"""What calendars and known columns do to a table, by a sparse regression on named terms over its whole history."""
