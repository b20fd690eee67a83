"""How each locale writes numbers, dates, times and money. It comes from CLDR, but for `supplement.py`."""
