"""From a template and typed values to points and their job scripts. No Django."""
