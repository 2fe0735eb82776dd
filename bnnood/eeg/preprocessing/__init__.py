"""From a recording to what a network takes, and to the seconds that cannot be read."""
