"""Posts the outbox's messages to chat services, through Apprise."""
