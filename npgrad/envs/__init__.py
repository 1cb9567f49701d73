"""Conversion between spaces and arrays, batched dynamics, and rollout collection."""
