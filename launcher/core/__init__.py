"""Templates, job scripts and figures. No Django."""
