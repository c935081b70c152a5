"""The HTTP server: routes, their guards, and the models that are being served.

What `__all__` names is public.
"""

from .running import run_server

__all__ = ["run_server"]
