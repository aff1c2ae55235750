"""What makes a kernel slow, with a fix for each finding. docs/advise.md has the rules and the model."""
