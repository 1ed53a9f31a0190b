"""What runs measured: kept, tabled, drawn, compared and exported."""
