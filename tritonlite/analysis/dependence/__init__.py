"""Which ops may change places: `graph.py` answers, from the `rules.py` over each op's `contacts.py`."""
