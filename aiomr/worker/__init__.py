"""Pulls assignments, supervises runners, and serves and fetches shuffle data."""
