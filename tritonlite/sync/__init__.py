"""What is in flight, and what is ordered after what. docs/asynchrony.md explains the model."""
