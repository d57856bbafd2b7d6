"""What follows from each event. Every rule edits one `Draft`."""
