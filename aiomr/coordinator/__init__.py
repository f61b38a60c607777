"""The HTTP shell round the scheduler, and its journal."""
