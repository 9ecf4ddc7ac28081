"""The table of scenarios, a module for each subject."""

from . import memory, threads

SCENARIOS = (*threads.SCENARIOS, *memory.SCENARIOS)
