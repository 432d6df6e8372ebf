"""`callprint demo`: a whole service that calls itself."""
