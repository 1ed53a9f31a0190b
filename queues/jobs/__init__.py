"""Finding, listing, explaining and acting on stored jobs."""
