"""These modules make the parts of the job pages: the form, tables, timelines and CSV."""
