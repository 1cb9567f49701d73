"""Analysis of a single update, with one module for each section of the report."""
