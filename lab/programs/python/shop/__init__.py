"""A billing service with planted faults."""
