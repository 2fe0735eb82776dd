"""The page, its style, and the figures that several reports share. It knows no detector."""
