"""What the ORM does not do, or not quickly enough."""
