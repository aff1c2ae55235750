"""Times a slow kernel and its fixed twin for each rule of `advise`."""
