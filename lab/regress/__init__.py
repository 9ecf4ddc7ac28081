"""Profiles many runs of real programs with planted changes, and scores `tepui regressions` on them."""
