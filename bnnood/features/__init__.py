"""The one place where any input becomes an `Output`: one file for each kind of source."""
