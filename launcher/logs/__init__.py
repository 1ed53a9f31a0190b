"""What a benchmark's log says. No Django."""
