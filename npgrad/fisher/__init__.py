"""The Fisher matrix, and the solvers of (F + λI)x = g."""
