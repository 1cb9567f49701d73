"""Advantage estimation: from collected transitions (a Rollout) to weighted samples (a Batch)."""
