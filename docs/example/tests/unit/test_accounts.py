from shop.accounts import hash_password, is_password


def test_only_the_right_password_matches():
    stored = hash_password("two-sugars")
    assert is_password("two-sugars", stored)
    assert not is_password("no-sugar", stored)


def test_equal_passwords_are_stored_differently():
    assert hash_password("two-sugars") != hash_password("two-sugars")
