"""When to send, and the HTTP exchange with its timestamps."""
