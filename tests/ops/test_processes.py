import subprocess
import sys

import psutil

from ssol.ops.processes import LOOPBACK, free_port, guarded, wait_until_serving
from tests.ops.support import alive, eventually

FAMILY = ["sh", "-c", "sleep 600 & echo started; wait"]


def test_the_childs_status_comes_through():
    for script, status in (("exit 3", 3), ("kill -9 $$", 137)):
        with guarded(["sh", "-c", script]) as process:
            assert process.wait() == status


def test_grandchildren_end_with_the_block():
    with guarded(FAMILY, stdout=subprocess.PIPE) as process, process.stdout:
        process.stdout.readline()
        family = psutil.Process(process.pid).children(recursive=True)
    assert len(family) == 2
    eventually(lambda: not alive(family), 120)


def test_they_end_when_the_parent_is_killed():
    code = f"from ssol.ops.processes import guarded\nwith guarded({FAMILY}) as child: child.wait()"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(family) == 3
    eventually(lambda: not alive(family), 120)


def test_waiting_ends_when_the_server_answers_or_dies(tmp_path):
    url = f"http://{LOOPBACK}:{(port := free_port())}/"
    with guarded(["sh", "-c", "exit 1"]) as process:
        assert not wait_until_serving(url, process)
    with guarded([sys.executable, "-m", "http.server", "--bind", LOOPBACK, port], cwd=tmp_path) as process:
        assert wait_until_serving(url, process)
