"""A target for each parser: its seeds, and the rule that holds whatever it is given."""
