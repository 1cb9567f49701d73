"""A trained policy's actions and values over one or two observation coordinates."""
