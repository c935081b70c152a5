"""nextstop's commands as processes that start at once, since their imports are already done."""

import os
import signal
import sys
from contextlib import suppress
from itertools import count
from multiprocessing import get_context

from nextstop.pipelines.cli.application import main

PROCESSES = get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "__main__",
        "nextstop.assets.report.page",
        "sklearn.feature_extraction.text",
        "nextstop.pipelines.orchestration.executing",
        "torch._dynamo",
    ]
)
_NUMBERS = count()


class Command:
    """One `nextstop ...` in a process group of its own, with all that it prints in a file."""

    def __init__(self, home, logs, *arguments):
        self.name, self.log = arguments[0], logs / f"{next(_NUMBERS):04}-{arguments[0]}.log"
        self.log.touch()
        words = [*map(str, arguments), "--home", str(home)]
        self.process = PROCESSES.Process(target=_become, args=(words, self.log))
        self.process.start()

    def ends_within(self, seconds):
        self.process.join(seconds)
        return not self.process.is_alive()

    def send(self, number):
        """As a terminal does, to the whole group. A process that is just starting has none yet."""
        with suppress(ProcessLookupError):
            while os.getpgid(self.process.pid) != self.process.pid and not self.ends_within(0.05):
                pass
            os.killpg(self.process.pid, number)

    def finish(self, seconds=300):
        """Its exit code, or None if it hung."""
        code = self.process.exitcode if self.ends_within(seconds) else None
        if code is None:
            self.send(signal.SIGKILL)
            self.process.kill()
        return code

    @property
    def printed(self):
        return self.log.read_text(errors="replace")


def _become(words, log):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["nextstop", *words]
    os.setsid()
    main()
