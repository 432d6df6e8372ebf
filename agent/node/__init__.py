"""One running node: start-up and shutdown, overload, upkeep and metrics."""
