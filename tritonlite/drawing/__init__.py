"""Pictures of layouts. It imports nothing of theirs, so that a layout can draw itself."""
