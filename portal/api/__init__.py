"""The JSON API starts from the same selectors and the same visibility rules as the pages."""
