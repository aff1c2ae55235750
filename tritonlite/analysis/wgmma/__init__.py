"""Chains of wgmmas, their rings of buffers, and what is in flight."""
