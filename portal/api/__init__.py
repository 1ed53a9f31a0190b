"""The JSON API. It starts from the same selectors and the same visibility rule as the pages."""
