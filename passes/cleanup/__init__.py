"""`canonicalize`, `cse` and `dce`."""
