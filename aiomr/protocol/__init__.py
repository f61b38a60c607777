"""Typed messages, files and errors that cross a process boundary."""

# Parts of one cluster must agree on this; it rises with any change to a message.
PROTOCOL_VERSION = 1
