"""A gate on a real local cluster, one of whose workers is killed while it runs a shard."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from assay import _command
from assay.dask import gate
from distributed import Client, LocalCluster

# The first call of all says that it has begun, and waits until a worker has been killed.
WAITS = """#include <fcntl.h>
#include <unistd.h>
void launch(const int* x, int* y) {
  if (open("%s/begun", O_CREAT | O_EXCL, 0600) >= 0)
    while (access("%s/killed", F_OK) != 0) usleep(1000);
  *y = *x;
}
"""


def verdicts(result):
    return result.verdict, {item.id: item.verdict for item in result.record.gate["items"]}


def test_the_verdicts_are_those_of_a_local_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("g.assay").write_text("input x: i32[]\ny = x\noutput y\n")
    Path("waits.c").write_text(WAITS % (tmp_path, tmp_path))
    Path("wrong.c").write_text("void launch(const int* x, int* y) { *y = *x | 1; }\n")
    entry = '[[lowering]]\nid="{0}"\nspec="g.assay"\nkernel="{0}.c"\ntimeout=600\n'
    Path("assay.toml").write_text(entry.format("waits") + entry.format("wrong"))
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        LocalCluster(dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor() as pool,
    ):
        running = pool.submit(gate, client, "assay.toml", flags=["--afresh"], shards=3)
        while not Path("begun").exists() and not running.done():
            time.sleep(0.05)
        pids = client.run(os.getpid)
        for worker in [worker for worker, keys in client.processing().items() if keys]:
            os.kill(pids[worker], signal.SIGKILL)
        Path("killed").touch()
        spread = running.result()
        assert set(client.run(os.getpid).values()) != set(pids.values())
    local = _command.run(["gate", "assay.toml"])
    assert verdicts(spread) == verdicts(local) == ("fail", {"waits": "pass", "wrong": "fail"})
