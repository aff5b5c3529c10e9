from shop.seed import EMAIL, PASSWORD


def test_a_wrong_password_is_refused(stocked, client):
    assert client.post("/api/login", json={"email": EMAIL, "password": "no-sugar"}).status_code == 401


def test_a_token_opens_the_account(stocked, client):
    token = client.post("/api/login", json={"email": EMAIL, "password": PASSWORD}).json()["token"]
    assert client.get("/api/me", headers={"Authorization": f"Bearer {token}"}).json()["email"] == EMAIL


def test_a_login_lasts_two_weeks(customer, clock):
    clock.advance("13d")
    assert customer.get("/api/me").status_code == 200
    clock.advance("2d")
    assert customer.get("/api/me").status_code == 401
