"""Tables in files and in data frames."""
