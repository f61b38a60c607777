"""Steps, aggregates and the task context, and how steps fuse into stages."""
