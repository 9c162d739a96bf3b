import contextlib
import os
import shutil
import signal
import subprocess
import sys

import pytest
from lab.browser import Browser
from lab.chromium import why_no_browser
from lab.cluster import NO_AWS, Cluster
from lab.ec2 import Ec2
from lab.ec2_wire import why_no_botocore
from lab.hosts import Lab, why_no_lab
from lab.moto import Moto
from lab.pbs import Pbs
from lab.peers import Peer
from lab.python import import_paths
from lab.relay import Relay
from lab.slurm import Slurm, why_no_slurm
from lab.tmux import Tmux

# Under nohup or in a script's background, every process that a test starts would ignore these.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.update(NO_AWS)
sys.path[:0] = import_paths()
os.environ["PYTHONPATH"] = os.pathsep.join(import_paths())


def skip_if(reason):
    if reason:
        assert not os.environ.get("CI"), f"CI must run this test, which {reason}"
        pytest.skip(reason)


@pytest.fixture
def cluster(tmp_path):
    """A directory with nothing running yet."""
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.close()


@pytest.fixture
def served(cluster):
    """A server without workers."""
    cluster.start_server()
    return cluster


@pytest.fixture
def staffed(served):
    """A server, and a worker with two cpus."""
    served.worker = served.start_worker("--hostname=node1")
    return served


@pytest.fixture
def relay_to(cluster):
    """Makes a relay to one of the server's ports. Commands given `relay.env` go through it."""
    relays = []

    def make(role, **options):
        access = cluster.access()
        relay = Relay(access[role]["port"], **options)
        access[role]["port"] = relay.port
        relay.env = cluster.other_dir(f"relay{len(relays)}", access)
        relays.append(relay)
        return relay

    yield make
    for relay in relays:
        relay.close()


@pytest.fixture
def own_namespaces():
    """An `unshare` command under which a process may mount and set the hostname."""
    prefix = ["unshare", "--mount"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        assert not os.environ.get("CI"), "CI must be able to make namespaces"
        pytest.skip("needs root, or unprivileged user namespaces")
    return prefix


@pytest.fixture
def make_lab():
    """Makes test hosts: `make_lab(hosts=2, rails=2)`."""
    skip_if(why_no_lab())
    with contextlib.ExitStack() as labs:
        yield lambda **size: labs.enter_context(Lab(**size))


@pytest.fixture
def lab(make_lab):
    """Two hosts on two rails."""
    return make_lab()


@pytest.fixture
def make_slurm(cluster):
    """Starts a real Slurm, and moves `cluster` into its network: `make_slurm(nodes=2, cpus=2)`."""
    skip_if(why_no_slurm())
    with contextlib.ExitStack() as labs:
        yield lambda **size: labs.enter_context(contextlib.closing(Slurm(cluster, **size)))


@pytest.fixture
def slurm(make_slurm):
    """A Slurm with two nodes of two cpus. Towline's server is not running yet."""
    return make_slurm()


@pytest.fixture
def pbs(cluster):
    """A fake PBS with two nodes. Towline's server is not running yet."""
    with contextlib.closing(Pbs(cluster)) as fake:
        yield fake


@pytest.fixture
def botocore():
    skip_if(why_no_botocore())


@pytest.fixture
def ec2(cluster, botocore, own_namespaces):
    """A fake EC2, in the network of `cluster`: name `slurm` first. No server runs yet."""
    with contextlib.closing(Ec2(cluster, own_namespaces)) as fake:
        yield fake
    assert fake.blunders == []


@pytest.fixture
def moto(cluster, botocore):
    """moto's EC2, which boots nothing. The server is not running yet."""
    with contextlib.closing(Moto(cluster)) as mock:
        yield mock


@pytest.fixture
def make_peer():
    """Starts a process with a hub of the link library."""
    with contextlib.ExitStack() as peers:
        yield lambda *args, **options: peers.enter_context(
            contextlib.closing(Peer(*args, **options))
        )


@pytest.fixture(scope="module")
def chromium():
    skip_if(why_no_browser())
    with contextlib.closing(Browser()) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """No script may throw, and the page's own policy may block nothing."""
    yield chromium
    chromium.driver.get("about:blank")
    assert chromium.errors() == []


@pytest.fixture
def tmux(cluster):
    """A shell in a terminal of 80 by 24."""
    skip_if(not shutil.which("tmux") and "needs tmux")
    with contextlib.closing(Tmux(cluster)) as terminal:
        yield terminal


@pytest.fixture
def promtool():
    skip_if(not shutil.which("promtool") and "needs promtool, from Prometheus")
