from concurrent.futures import ThreadPoolExecutor

import psycopg

from shop import orders
from shop.models import User

SILVER_NEEDLE = 6


def test_an_order_is_stored(customer, postgres_dsn):
    customer.post("/api/basket/2")
    customer.post("/api/orders")
    with psycopg.connect(postgres_dsn) as connection:
        assert connection.execute("SELECT id, summary FROM orders").fetchall() == [(1, "1 Assam")]


def test_only_one_customer_gets_the_last_tin(stocked, app, client):
    users = [User(email=f"{number}@example.com", name="Rival", password_hash="") for number in range(4)]
    with app.state.sessions() as session:
        session.add_all(users)
        session.commit()
        for user in users:
            orders.change(session, user, SILVER_NEEDLE, 1)

    def buy(user):
        with app.state.sessions() as session:
            try:
                return orders.check_out(session, user).summary
            except orders.Refused as refusal:
                return str(refusal)

    with ThreadPoolExecutor(len(users)) as pool:
        assert sorted(pool.map(buy, users)) == ["1 Silver Needle"] + ["Silver Needle has just sold out."] * 3
    assert client.get("/api/products", params={"q": "needle"}).json()[0]["stock"] == 0
