"""Other projects' programs, installed and run on loopback."""
