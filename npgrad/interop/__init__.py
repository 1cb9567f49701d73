"""Conversion between npgrad's policies and other libraries' weights. Start with weights.py."""
