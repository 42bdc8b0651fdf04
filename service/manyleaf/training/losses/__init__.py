"""What each loss makes of its targets: starting scores, a head for C, and units for its losses."""
