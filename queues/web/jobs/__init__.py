"""These modules make the parts of the job pages: filters, table cells, timelines and CSV."""
