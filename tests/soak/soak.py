"""Kills, full disks and damaged files at random moments, beside a reader and often a second run.

The data switches between two versions, so there is always work to do, and results to supersede.
Nothing may print a traceback or hang, and no reader may get a figure that an unbroken run of either
version does not give. After every tenth fault, one `run` must end at the unbroken weights.

The seed decides the faults and their delays. What is under way at that moment varies by machine.
"""

import argparse
import os
import shutil
import signal
from collections import Counter
from contextlib import redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from random import Random
from time import monotonic

from commands import PROCESSES, Command
from reading import answers, keep_reading
from services import free_port
from town import GOOD_ROW, Town

from nextstop.assets import Workspace
from nextstop.assets.stages.training import TRAINED_MODEL
from nextstop.models.training.pack import run_pack

SIZE = "@width=8@feed_forward=8@window=16@min_steps=2@patience=0"
# A sampler with a memory after a warm-up, averaged weights, and a model that only counts.
EXPERIMENTS = [f"sasrec+srns{SIZE}@warmup_epochs=4@epochs=16", f"habit{SIZE}@epochs=8", "popular"]
FAULTS = {"kill_run": 30, "kill_unpack": 10, "kill_ui": 10, "fill_disk": 15, "damage_file": 35}
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM)
SIDE_BY_SIDE = 0.25  # the share of the runs under a fault that have `--jobs 2`
UI_SECONDS = 50  # long enough for its sensor to have started a run


def new_town(home, folder):
    town = Town(Workspace.open(home), folder)
    town.configure(experiments=EXPERIMENTS)
    return town


def write_version(town, version):
    """The second has one more event, of a user whose lists the reader does not ask for."""
    draft = town.file.with_suffix(".draft")
    draft.write_text(town.events.write_csv() + f"{GOOD_ROW}\n" * version)
    os.utime(draft, (0, version))  # so that the sensor need not wait for it to settle
    draft.replace(town.file)


def weights(town):
    results = (TRAINED_MODEL.fresh(town.task(name)) for name in EXPERIMENTS)
    return [result and result.digests["model/weights.safetensors"] for result in results]


class Soak:
    def __init__(self, disk, scratch, seed):
        self.disk, self.scratch, self.random = disk, scratch, Random(seed)
        self.counts, self.truths, self.weights, self.version = Counter(), [], [], 1
        (scratch / "logs").mkdir(parents=True)
        unbroken = new_town(scratch / "unbroken", scratch)
        for version in (0, 1):
            write_version(unbroken, version)
            self.succeed("pack", scratch / f"pack-{version}", town=unbroken)
            with redirect_stderr(StringIO()):
                run_pack(scratch / f"pack-{version}", device="cpu")
            started = monotonic()
            self.succeed("run", town=unbroken)
            self.run_seconds = monotonic() - started
            self.truths.append(answers(unbroken.workspace, EXPERIMENTS))
            self.weights.append(weights(unbroken))
        self.town = new_town(disk / "work [1]", scratch)
        write_version(self.town, self.version)
        started = monotonic()
        self.succeed("run", "--jobs", 2)
        self.side_by_side_seconds = monotonic() - started

    def start(self, *arguments, town=None):
        return Command((town or self.town).workspace.root, self.scratch / "logs", *arguments)

    def succeed(self, *arguments, town=None):
        command = self.start(*arguments, town=town)
        assert command.finish() == 0, command.printed

    def judge(self, command, role):
        code, printed = command.finish(), command.printed
        if code is None:
            outcome = f"HUNG: {command.log}"
        elif "Traceback" in printed:
            outcome = f"TRACEBACK: {command.log}"
        elif code == 1:
            outcome = "failed, with the cause" if "Error: " in printed else f"MUTE: {command.log}"
        else:
            outcome = "stopped" if code else "ended well"
        self.counts[role, outcome] += 1

    def make_work(self):
        """Switch to the other data. Its earlier results are usually gone, so that it trains."""
        if self.random.random() < 0.8:
            self.judge(self.start("clean"), "clean")
        self.version = 1 - self.version
        write_version(self.town, self.version)

    def moment(self, command, seconds):
        """Wait for a random moment of its life. False if it has ended before."""
        return not command.ends_within(self.random.uniform(0.05, seconds))

    def kill(self, command, seconds):
        if not self.moment(command, seconds):
            return False
        command.send(self.random.choice(SIGNALS))
        return True

    def start_run(self):
        """A run for a fault to hit, and about how long it takes."""
        if self.random.random() < SIDE_BY_SIDE:
            self.counts["run with --jobs 2", "started"] += 1
            return self.start("run", "--jobs", 2), self.side_by_side_seconds
        return self.start("run"), self.run_seconds

    def kill_run(self):
        command, seconds = self.start_run()
        return self.kill(command, seconds), command

    def kill_unpack(self):
        command = self.start("unpack", self.scratch / f"pack-{self.version}")
        return self.kill(command, self.run_seconds / 2), command

    def kill_ui(self):
        return self.kill(command := self.start("ui", "--port", free_port()), UI_SECONDS), command

    def fill_disk(self):
        command, seconds = self.start_run()
        happened, filler = self.moment(command, seconds), self.disk / "filler"
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        os.truncate(filler, max(filler.stat().st_size - self.random.randrange(200_000), 0))
        command.ends_within(self.random.uniform(1, 2 * self.run_seconds))
        filler.unlink()
        return happened, command

    def damage_file(self):
        """Any file that nextstop wrote, while a run is under way or just after it."""
        command, seconds = self.start_run()
        self.moment(command, 1.5 * seconds)
        root = self.town.workspace.root
        places = {"store/**/*": 6, "store/**/current/*": 1, "store/**/*checkpoint*": 1}
        places |= {"reports/**/*": 0.3, "dagster/**/*.db": 1.5, "champions/**/*": 1}
        pattern = self.random.choices(list(places), list(places.values()))[0]
        with suppress(FileNotFoundError, IndexError):
            path = self.random.choice(sorted(filter(is_stored, root.glob(pattern))))
            harm(path, self.random)
            print(f"  damaged {path.relative_to(root)}", flush=True)
            return True, command
        return False, command

    def inflict(self, fault):
        """Until it hits: a command may end before its moment comes."""
        while True:
            self.make_work()
            second = self.start("run") if self.random.random() < 0.4 else None
            happened, command = getattr(self, fault)()
            self.judge(command, fault.replace("_", " ") if happened else "run that no fault hit")
            if second:
                self.judge(second, "second run")
            if happened:
                return

    def recover(self):
        command = self.start("run")
        right = command.finish() == 0 and "Traceback" not in command.printed
        right = right and weights(self.town) == self.weights[self.version]
        right = right and answers(self.town.workspace, EXPERIMENTS) == self.truths[self.version]
        outcome = "ended at the unbroken weights and figures" if right else f"WRONG: {command.log}"
        self.counts["one more run", outcome] += 1


def is_stored(path):
    """Drafts are still being written, and have not been stored."""
    unfinished = "draft" in path.parts or path.suffix in (".lock", ".tmp")
    return path.is_file() and not unfinished and path.stat().st_size > 0


def harm(path, random):
    """It is replaced, since a process that has mapped a file dies if that file shrinks."""
    data = path.read_bytes()
    at = random.randrange(len(data))
    spoilt = random.choice(
        [
            None,
            b"",
            data[:at],
            data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :],
            data[:at] + bytes(len(data[at : at + 512])) + data[at + 512 :],
        ]
    )
    if spoilt is None:
        path.unlink()
    else:
        (draft := path.with_name(".spoilt.tmp")).write_bytes(spoilt)
        draft.replace(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("disk", type=Path, help="an empty, small file system, which is filled")
    parser.add_argument("scratch", type=Path, help="a new folder elsewhere")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    assert shutil.disk_usage(given.disk).total < 1 << 30, "This disk is too large to be filled."
    soak, stop, results = (
        Soak(given.disk, given.scratch, given.seed),
        PROCESSES.Event(),
        PROCESSES.Queue(),
    )
    arguments = soak.town.workspace.root, soak.truths, EXPERIMENTS, stop, results
    PROCESSES.Process(target=keep_reading, args=arguments, daemon=True).start()
    faults = list(Counter(FAULTS).elements())
    soak.random.shuffle(faults)
    for number in range(1, given.faults + 1):
        print(f"Fault {number}: {(fault := faults[number % len(faults)])}", flush=True)
        soak.inflict(fault)
        if number % 10 == 0 or number == given.faults:
            soak.recover()
    stop.set()
    soak.counts.update({("reader", outcome): n for outcome, n in results.get(timeout=120).items()})
    print("| What | Outcome | Count |\n|---|---|---|")
    for (role, outcome), count in sorted(soak.counts.items()):
        print(f"| {role} | {outcome} | {count} |")
    return any(outcome[0].isupper() for _, outcome in soak.counts)  # those in capitals are faults


if __name__ == "__main__":
    raise SystemExit(main())
