"""The HTTP server: routes, their guards, and the models that are being served."""
