"""Runs generated kernels on several routes, and prints a small reproducer of each kind of fault."""

import argparse
import itertools
import multiprocessing
import os
import re
import signal
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import torch
from case import DoesNotFit
from choices import Choices, shrink
from generators import generate

import backward

# The CPU-seconds after which a case counts as a hang.
PATIENCE = 20
PASSED, UNFIT = "passed", "had a schedule that does not fit"
NO_GRADIENT = "passed, with no gradient to check"
GOOD = (PASSED, UNFIT, NO_GRADIENT)


def check(case, routes):
    if forward := [it for it in routes if it not in backward.ROUTES]:
        case.check(*forward)
    if derived := [it for it in routes if it in backward.ROUTES]:
        backward.check(case, *derived)


def serve(connection):
    torch.set_num_threads(1)
    for case, routes in iter(connection.recv, None):
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)
        try:
            check(case, routes)
            connection.send(PASSED)
        except backward.HasNoGradient:
            connection.send(NO_GRADIENT)
        except DoesNotFit:
            connection.send(UNFIT)
        except Exception as error:
            connection.send(f"{type(error).__name__}: {error}")


class Worker:
    """Checks cases in another process, which is replaced after each fault."""

    def __init__(self, routes):
        self.routes, self.process = routes, None

    def check(self, case):
        if not self.process:
            self.connection, theirs = multiprocessing.Pipe()
            self.process = multiprocessing.Process(target=serve, args=[theirs], daemon=True)
            self.process.start()
            theirs.close()
        self.connection.send((case, self.routes))
        try:
            outcome = self.connection.recv()
        except EOFError:
            self.process.join()
            outcome = f"died of {signal.strsignal(-self.process.exitcode)}"
        if outcome not in GOOD:
            self.stop()
        return outcome

    def stop(self):
        if self.process:
            self.process.kill()
        self.process = None


def kind_of(fault):
    return re.sub(r"[-\d.]+|\(.*?\)", "", fault.splitlines()[0])[:90]


def reproducer(seed, fault, worker, seconds):
    choices, deadline = Choices(seed), time.monotonic() + seconds
    smallest = generate(seed, choices)

    def still_fails(made):
        nonlocal smallest, fault
        if time.monotonic() > deadline:
            return False
        case = generate(seed, Choices(made=made))
        outcome = fault if case == smallest else worker.check(case)
        if kind_of(outcome) != kind_of(fault):
            return False
        smallest, fault = case, outcome
        return True

    shrink(choices.made, still_fails)
    imports = "from case import Case, Tensor\nfrom run import check"
    return f"{fault}\n\n{imports}\n\ncase = {smallest}\ncheck(case, {worker.routes})\n"


def parse_options():
    parser = argparse.ArgumentParser("./dev fuzz", description=__doc__)
    routes = ["model", "fused", "emulator", "cuda", *backward.ROUTES]
    routes = [it for it in routes if "cuda" not in it or torch.cuda.device_count() > 0]
    parser.add_argument("--seeds", type=int, nargs="+", help="run only these")
    parser.add_argument("--first", type=int, default=int(time.time()), help="the first seed")
    parser.add_argument("--seconds", type=float, default=60, help="time for starting cases")
    parser.add_argument("--shrink", type=float, default=60, help="seconds for each reproducer")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--routes", nargs="+", default=routes)
    return parser.parse_args()


def main():
    options = parse_options()
    seeds = iter(options.seeds) if options.seeds else itertools.count(options.first)
    deadline = time.monotonic() + options.seconds
    outcomes = {}

    def work(worker):
        while time.monotonic() < deadline and (seed := next(seeds, None)) is not None:
            outcomes[seed] = worker.check(generate(seed))
            if outcomes[seed] not in GOOD:
                print(f"Seed {seed}: {outcomes[seed]}", flush=True)

    workers = [Worker(options.routes) for _ in range(options.jobs)]
    with ThreadPoolExecutor(options.jobs) as threads:
        list(threads.map(work, workers))

    faults = defaultdict(list)
    for seed, outcome in sorted(outcomes.items()):
        if outcome not in GOOD:
            faults[kind_of(outcome)].append(seed)
    for alike in faults.values():
        seed = min(alike, key=lambda it: len(str(generate(it))))
        if options.shrink:
            print(f"\n=== Seed {seed}, shrunk. It is like {alike}", flush=True)
            print(reproducer(seed, outcomes[seed], workers[0], options.shrink), flush=True)
    for worker in workers:
        worker.stop()
    counts = Counter(it if it in GOOD else "failed" for it in outcomes.values())
    print(f"Seeds {min(outcomes)} to {max(outcomes)}:", end=" ")
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return bool(faults)


if __name__ == "__main__":
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(["attile", "torch"])
    with tempfile.TemporaryDirectory(prefix="attile-fuzz-") as cache:
        os.environ["ATTILE_CACHE_DIR"] = cache
        raise SystemExit(main())
