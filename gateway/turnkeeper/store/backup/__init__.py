"""Backups: what one holds, and its file. Each store reads and writes its own side."""
