"""The user's vocabulary: datasets, sources, jobs and job files."""
