"""These modules do what the ORM does not, or not quickly enough."""
