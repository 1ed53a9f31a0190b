"""The collector decides when to read a backend, and writes what has changed to the database."""
