"""Training heuristics. Each is enabled by an option, and listed in `run.aids` if active."""
