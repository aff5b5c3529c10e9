from shop.seed import EMAIL, PASSWORD


def login(client):
    response = client.post("/api/login", json={"email": EMAIL, "password": PASSWORD})
    return response.raise_for_status().json()["token"]
