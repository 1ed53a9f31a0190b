"""Values as people type and read them."""
