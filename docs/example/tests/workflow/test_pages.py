def test_orders_need_a_login(client):
    assert client.get("/orders").url.path == "/login"


def test_a_search_is_shown_as_text(client):
    assert "No tea matches “&lt;b&gt;”" in client.get("/", params={"q": "<b>"}).text


def test_signing_out_ends_the_login(customer):
    token = customer.cookies["session"]
    assert "Sign out" not in customer.post("/logout").text
    assert customer.get("/api/me", headers={"Authorization": f"Bearer {token}"}).status_code == 401
