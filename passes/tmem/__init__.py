"""`tmem-pack`, `tmem-reuse` and `tmem-slice`."""
