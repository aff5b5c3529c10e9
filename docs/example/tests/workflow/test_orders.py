def test_an_order_takes_from_the_stock(customer, db):
    customer.post("/api/basket/1", params={"quantity": 3})
    assert customer.post("/api/orders").json() == {"id": 1, "total_cents": 2565 + 490}
    assert db.execute("SELECT stock FROM products WHERE id = 1").fetchone()["stock"] == 9


def test_a_basket_cannot_exceed_the_stock(customer):
    reply = customer.post("/api/basket/6", params={"quantity": 2})
    assert (reply.status_code, reply.json()["detail"]) == (409, "We have only 1 of Silver Needle.")


def test_each_socket_request_is_answered_under_its_id(customer):
    with customer.websocket_connect("/ws") as socket:
        socket.send_json({"id": 7, "action": "checkout"})
        assert socket.receive_json() == {"id": 7, "error": "Your basket is empty."}
        socket.send_json({"id": 8, "action": "add", "product": 2})
        reply = socket.receive_json()
    assert (reply["id"], reply["result"]["total_cents"]) == (8, 780 + 490)
