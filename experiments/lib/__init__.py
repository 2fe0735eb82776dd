"""What the studies share: data sets, presets, measures, tables and publishing."""
