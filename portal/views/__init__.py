"""The pages on which a person manages their own profile."""
