"""From files and logs to modules, through a pipeline, and back to text."""
