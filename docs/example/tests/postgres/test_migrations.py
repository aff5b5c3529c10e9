def test_replaying_is_harmless(migrations):
    migrations.check_replay()


def test_old_rows_survive(migrations):
    rows = """
        INSERT INTO users (email, name, password_hash) VALUES ('old@example.com', 'Zoë', 'salt:hash');
        INSERT INTO products (name, price) VALUES ('Kukicha', 8.2);
    """
    database = migrations.check_upgrade(["alembic", "upgrade", "0001"], rows, changed=["products.price"])
    assert database.query("SELECT price_cents, stock FROM products") == [(820, 0)]
