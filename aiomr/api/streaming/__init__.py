"""Hadoop Streaming jobs: mappers and reducers that are programs, which read and write lines."""
