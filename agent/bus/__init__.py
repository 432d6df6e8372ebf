"""Redis: the publisher, requests between nodes, and the embedded server."""
