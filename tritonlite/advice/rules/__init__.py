"""Each module has a function `wastes(profile)`, which yields every place where one of its rules applies."""
