"""Arrays, frames, JSON rows and files become a Table, then numbers through a Schema."""
