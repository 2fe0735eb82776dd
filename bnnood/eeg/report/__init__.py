"""The page and the figures that show a recording's detections."""
