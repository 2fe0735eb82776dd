"""From annotated recordings to a network's weights and its threshold."""
