"""People submit batch scripts of their own, and run any of their jobs again."""
