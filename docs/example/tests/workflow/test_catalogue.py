import pytest
from sqlalchemy import select

from shop.models import Product


def test_a_new_product_is_on_sale(db, client):
    db.execute("INSERT INTO products (name, price_cents) VALUES ('Genmaicha', 720)")
    db.commit()
    assert [product["name"] for product in client.get("/api/products").json()] == ["Genmaicha"]


@pytest.mark.parametrize(("text", "found"), [("SMOKY", 1), ("black", 2), ("%", 0)])
def test_search(stocked, client, text, found):
    assert len(client.get("/api/products", params={"q": text}).json()) == found


@pytest.mark.anyio
async def test_the_api_and_the_session_share_a_database(async_client, async_db_session):
    async_db_session.add(Product(name="Hojicha", price_cents=810))
    await async_db_session.commit()
    (listed,) = (await async_client.get("/api/products")).json()
    assert listed["id"] == await async_db_session.scalar(select(Product.id))
