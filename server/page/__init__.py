"""The page at `/`, on which one can try the server. It asks for lists as any other caller does."""

from .routes import add_page
