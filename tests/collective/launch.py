"""Starts a gloo group on loopback, and runs every case of a module on all of its ranks.

A case is a function named `case_*`. One group serves them all, since starting it takes seconds.
"""

import datetime
import importlib
import json
import os
import subprocess
import sys
import traceback
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def case_names(module):
    return [name for name in vars(module) if name.startswith("case_")]


def launch(module, world_size, folder, timeout=240):
    """What each case returned on each rank, or `{"error": traceback}`."""
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": LOOPBACK, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", __name__, module.__name__, str(folder), str(world_size)]
    ranks = [subprocess.Popen([*command, str(rank)], cwd=ROOT, env=environment) for rank in range(world_size)]
    try:
        for process in ranks:
            process.wait(timeout)
    finally:
        for process in ranks:
            process.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(world_size)]


def main(module_name, folder, world_size, rank):
    import torch.distributed as dist

    # With this timeout a rank that is left waiting fails its case, and does not hang the suite.
    timeout = datetime.timedelta(seconds=60)
    store = (Path(folder) / "store").as_uri()
    dist.init_process_group(
        "gloo", init_method=store, rank=int(rank), world_size=int(world_size), timeout=timeout
    )
    module, results = importlib.import_module(module_name), {}
    for name in case_names(module):
        try:
            results[name] = getattr(module, name)()
        except BaseException:
            results[name] = {"error": traceback.format_exc()}
        (Path(folder) / f"{rank}.json").write_text(json.dumps(results))
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
