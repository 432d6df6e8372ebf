"""Other processes: the pool that scores live calls, and the pool for batch work."""
