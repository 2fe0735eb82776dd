"""The audit of a labelled data set: wrong labels, strangers and duplicates."""
