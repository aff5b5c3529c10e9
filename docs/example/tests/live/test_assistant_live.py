def test_the_model_finds_the_smoky_tea(customer):
    reply = customer.post("/api/assistant", json={"question": "Which of your teas is smoky?"}).json()
    assert "search_catalogue" in reply["tools"]
    assert "Lapsang" in reply["answer"]
