import pytest

from shop.seed import EMAIL, PASSWORD, seed


@pytest.fixture
def stocked(app):
    """The app's fresh database, with the teas and the demo account in it."""
    with app.state.sessions() as session:
        seed(session)


@pytest.fixture
def customer(stocked, client):
    """A client that is signed in to the demo account."""
    client.post("/login", data={"email": EMAIL, "password": PASSWORD}).raise_for_status()
    return client


@pytest.fixture
def anyio_backend():
    return "asyncio"
