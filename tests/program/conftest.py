import pytest

pytest.register_assert_rewrite("harness")

from harness import Bag  # noqa: E402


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
