import pytest

from tests.fakes import KEY
from tests.integrations.apis import APIS, Doors


@pytest.fixture(params=["wrapper", "server"])
def doors(request, monkeypatch):
    monkeypatch.setenv("FAKE_KEY", KEY)
    opened = Doors(request.param)
    yield opened
    opened.close()


@pytest.fixture(params=APIS)
def api(request):
    return APIS[request.param]


@pytest.fixture
def fake(api):
    """The fake of the service that `api` belongs to."""
    with api.fake() as running:
        yield running
