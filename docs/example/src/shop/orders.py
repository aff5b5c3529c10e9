"""Baskets, and the orders that they become."""

from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from shop import pricing
from shop.models import BasketLine, Order, Product, User


class Refused(Exception):
    """Its text is for the customer."""


def basket(session: Session, user: User) -> dict[str, Any]:
    lines = [
        {
            "product": line.product_id,
            "name": line.product.name,
            "quantity": line.quantity,
            "cents": pricing.line_total(line.product.price_cents, line.quantity),
        }
        for line in _lines(session, user)
    ]
    subtotal = sum(line["cents"] for line in lines)
    shipping = pricing.shipping(subtotal)
    return {"lines": lines, "shipping_cents": shipping, "total_cents": subtotal + shipping}


def change(session: Session, user: User, product_id: int, by: int) -> None:
    """Put tins in the basket, or take them out."""
    product = session.get(Product, product_id)
    if product is None:
        raise Refused("We do not sell that.")
    line = session.get(BasketLine, (user.id, product_id))
    quantity = by + (line.quantity if line else 0)
    if by > 0 and quantity > product.stock:
        raise Refused(f"We have only {product.stock} of {product.name}.")
    if quantity > 0:
        session.merge(BasketLine(user_id=user.id, product_id=product_id, quantity=quantity))
    elif line:
        session.delete(line)
    session.commit()


def check_out(session: Session, user: User) -> Order:
    lines = _lines(session, user)
    if not lines:
        raise Refused("Your basket is empty.")
    summary = ", ".join(f"{line.quantity} {line.product.name}" for line in lines)
    order = Order(user_id=user.id, summary=summary, total_cents=basket(session, user)["total_cents"])
    for line in lines:
        # One statement tests and takes the stock, so two customers cannot both get the last tin.
        enough = (Product.id == line.product_id) & (Product.stock >= line.quantity)
        if not session.execute(
            update(Product).where(enough).values(stock=Product.stock - line.quantity)
        ).rowcount:
            session.rollback()
            raise Refused(f"{line.product.name} has just sold out.")
        session.delete(line)
    session.add(order)
    session.commit()
    return order


def history(session: Session, user: User) -> list[Order]:
    return list(session.scalars(select(Order).where(Order.user_id == user.id).order_by(Order.id.desc())))


def _lines(session: Session, user: User) -> list[BasketLine]:
    mine = select(BasketLine).where(BasketLine.user_id == user.id)
    return list(session.scalars(mine.order_by(BasketLine.product_id)))
