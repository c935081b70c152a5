"""The server's log. It must hold no user id and no position."""

import logging
import traceback

log = logging.getLogger("nextstop.server")


def log_failure(what: str, error: BaseException) -> None:
    """Log the kind of `error` and where it arose. Its message may quote a request, so not that."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s: %s\n%s", what, type(error).__name__, frames.rstrip())
