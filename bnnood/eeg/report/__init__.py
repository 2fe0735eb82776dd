"""The pages and the figures that show detections and doubts."""
