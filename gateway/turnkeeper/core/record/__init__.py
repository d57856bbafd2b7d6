"""All that is stored, and the ways in which a turn may change."""
