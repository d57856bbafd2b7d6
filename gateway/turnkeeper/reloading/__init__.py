"""Putting a running engine under another config. It is imported at the first reload."""
