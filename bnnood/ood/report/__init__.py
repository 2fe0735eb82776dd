"""What a scored batch is shown as: a summary, a table and a page."""
