def test_a_fresh_schema_builds(migrations):
    assert "orders" in migrations.check_fresh().tables


def test_replaying_is_harmless(migrations):
    migrations.check_replay()


def test_old_prices_become_cents(migrations):
    database = migrations.check_upgrade(
        ["alembic", "upgrade", "0001"],
        "INSERT INTO products (name, price) VALUES ('Pu-erh', 19.99)",
        changed=["products.price"],
    )
    assert database.query("SELECT price_cents FROM products") == [(1999,)]
