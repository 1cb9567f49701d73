"""Comparing several methods on the same seeds: jobs, worker processes, statistics and tables."""
