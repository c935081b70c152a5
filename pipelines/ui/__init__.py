"""The command `ui`, and the processes that it starts."""

from .launching import serve
