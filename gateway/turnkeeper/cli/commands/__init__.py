"""Each command is the function of its name, in a file of its name."""
