"""The passes that move work between the trips of a loop."""
