"""What the ops would compute regardless, and a card would not: wrapped offsets and broken requirements."""
