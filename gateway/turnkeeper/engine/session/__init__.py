"""Running one claimed session: its writes, its call and its send."""
