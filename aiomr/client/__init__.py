"""Submitting, following and fetching a job."""
