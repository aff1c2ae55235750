"""Expands the partitions of a schedule: who copies the tiles, who multiplies them, and their barriers."""
