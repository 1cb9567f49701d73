"""The surrogate, the line search, and one file per algorithm."""
