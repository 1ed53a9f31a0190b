"""The ways to log in. Each ends in people.admit, but for the link of a personal instance."""
