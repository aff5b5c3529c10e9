from sqlalchemy import select
from sqlalchemy.orm import Session

from shop.models import Product


def search(session: Session, text: str = "") -> list[Product]:
    """The products with ``text`` in their name or notes."""
    matches = (Product.name + " " + Product.notes).icontains(text.strip(), autoescape=True)
    return list(session.scalars(select(Product).where(matches).order_by(Product.id)))


def describe(product: Product) -> dict[str, object]:
    return {key: getattr(product, key) for key in ("id", "name", "notes", "price_cents", "stock")}
