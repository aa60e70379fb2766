import pytest

from tests.browser import launched
from tests.chance import seeded  # noqa: F401
from tests.console.helpdesk import Running


@pytest.fixture
def console():
    """Starts a stack's console."""
    running = []

    def start(stack, port=0):
        running.append(Running(stack, port))
        return running[-1]

    yield start
    for one in running:
        one.close()


@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    """A tab that fails the test if a script throws, the page's policy is broken, or a request leaves loopback."""
    context, faults = chromium.new_context(), []
    context.set_default_timeout(30_000)
    context.on("weberror", lambda event: faults.append(str(event.error)))
    context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    context.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    tab = context.new_page()
    tab.faults = faults
    yield tab
    context.close()
    assert not faults
