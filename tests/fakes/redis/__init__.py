"""Real Redis servers on loopback, in each topology."""
