"""From a backend's records to rows: when to read, what to read, and writing the differences."""
