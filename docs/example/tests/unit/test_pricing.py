import pytest

from shop.pricing import line_total, money, shipping


@pytest.mark.parametrize(("quantity", "cents"), [(1, 950), (2, 1900), (3, 2565)])
def test_three_of_a_kind_are_a_tenth_cheaper(quantity, cents):
    assert line_total(950, quantity) == cents


@pytest.mark.parametrize(("subtotal", "cents"), [(0, 0), (3999, 490), (4000, 0)])
def test_only_small_orders_pay_for_shipping(subtotal, cents):
    assert shipping(subtotal) == cents


def test_money_keeps_its_zeros():
    assert money(1205) == "€12.05"
