"""On these pages a person manages their own profile."""
