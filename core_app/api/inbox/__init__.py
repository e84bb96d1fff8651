"""A person's own inbox in the API."""
