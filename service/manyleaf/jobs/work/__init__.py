"""What a job's process does: a module for each kind of job."""
