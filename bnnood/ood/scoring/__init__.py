"""From new inputs to their scores, their reasons, and the test of their batch."""
