"""From a platform into the store."""
