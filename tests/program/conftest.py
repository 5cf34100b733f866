import pytest

pytest.register_assert_rewrite("cluster", "harness", "openapi")

from cluster import Cluster  # noqa: E402
from harness import Bag, SmallDisk  # noqa: E402
from site_mock import Site  # noqa: E402


@pytest.fixture
def bag(tmp_path):
    bag = Bag(tmp_path)
    yield bag
    bag.close()


@pytest.fixture(params=["alone", "served"])
def any_bag(request, bag):
    """Runs a test twice: with no daemon, and with a server and a worker."""
    if request.param == "served":
        bag.server()
        bag.worker("w")
    return bag


@pytest.fixture
def site(bag):
    """A web server for the bag's calls, which pass by any proxy."""
    bag.env["no_proxy"] = "*"
    with Site() as site:
        yield site


@pytest.fixture
def small_disk(bag):
    """Puts the bag on a disk of 64 MB, which the test can fill."""
    return SmallDisk(bag, "64m")


@pytest.fixture
def cluster(bag):
    """Not yet set up: `cluster.init().start()` gives three nodes that serve the bag."""
    cluster = Cluster(bag)
    yield cluster
    cluster.close()
