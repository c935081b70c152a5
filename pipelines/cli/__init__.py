"""The command line: its commands and flags, and what they print."""

from .application import app, main
