"""Money, in cents."""

import os

SHIPPING = 490


def line_total(price: int, quantity: int) -> int:
    """Three tins of one tea, or more, are a tenth cheaper."""
    total = price * quantity
    return total - total // 10 if quantity >= 3 else total


def free_shipping_from() -> int:
    return int(os.environ.get("SHOP_FREE_SHIPPING_FROM", "4000"))


def shipping(subtotal: int) -> int:
    return SHIPPING if 0 < subtotal < free_shipping_from() else 0


def money(cents: int) -> str:
    return f"€{cents // 100}.{cents % 100:02}"
