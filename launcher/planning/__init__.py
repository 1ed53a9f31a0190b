"""What a form would run, where, and at what cost. It writes nothing."""
