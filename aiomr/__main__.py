"""`python -m aiomr`."""

from aiomr.cli.main import main

main()
