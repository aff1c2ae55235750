"""Whether two modules store the same. `search/` chooses the launches."""
