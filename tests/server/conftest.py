import pytest
from served import client_of, copy_of_town


@pytest.fixture
def town(tmp_path):
    return copy_of_town(tmp_path)


@pytest.fixture
def client(town):
    with client_of(town) as client:
        yield client


@pytest.fixture(scope="module")
def shared_town(tmp_path_factory):
    """For tests that change nothing."""
    return copy_of_town(tmp_path_factory.mktemp("town"))


@pytest.fixture(scope="module")
def reader(shared_town):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("NEXTSTOP_POSTGRES", raising=False)
        with client_of(shared_town) as client:
            yield client
