"""What the timeline shows, on its page and in the API."""
