"""Electrodes, and the channels that are made from a recording's signals."""
