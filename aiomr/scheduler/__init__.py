"""The scheduling state machine: no I/O, no clock, no asyncio."""
