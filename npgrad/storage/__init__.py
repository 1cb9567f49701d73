"""A run's files, as built-in values and arrays."""
