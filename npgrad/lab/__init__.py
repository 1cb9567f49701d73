"""The lab: a small TRPO template for a student to complete, and its grader."""
