class ServeError(Exception):
    """Why `serve` cannot start or go on, in one line for whoever runs it."""
