"""From ordinary inputs to a calibrated detector. Start at `fit.py`."""
