"""Carries out one attempt. The only place where user code runs."""
