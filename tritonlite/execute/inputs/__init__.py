"""What a kernel is launched on: the caller's arguments, and seeded ones that suit it."""
