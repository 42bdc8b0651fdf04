"""One round of each method, for one group of targets."""
