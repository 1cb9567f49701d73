"""Diagnosis of a step from another implementation of TRPO or NPG. Start with diagnosis.py."""
