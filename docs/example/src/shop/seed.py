"""Something to sell, and an account to try it with."""

import functools

from sqlalchemy import select
from sqlalchemy.orm import Session

from shop.accounts import hash_password
from shop.database import make_engine
from shop.models import Product, User

EMAIL, PASSWORD = "demo@example.com", "two-sugars"
TEAS = [
    ("Sencha", "Green. Grassy and sweet, with a clean finish.", "#6f9457", 950, 12),
    ("Assam", "Black. Malty, and strong enough for milk.", "#a4512f", 780, 20),
    ("Lapsang Souchong", "Black. Smoky, dried over pinewood.", "#4a4340", 1120, 8),
    ("Tieguanyin", "Oolong. Floral, and good for five infusions.", "#3f7f7a", 1450, 5),
    ("Rooibos", "Herbal. Honey and vanilla, with no caffeine.", "#c2703a", 640, 15),
    ("Silver Needle", "White. Spring buds that taste of melon.", "#8c93a8", 2400, 1),
]


def seed(session: Session) -> None:
    """Fill an empty shop. One that has products stays as it is."""
    if session.scalar(select(Product).limit(1)) is None:
        for name, notes, colour, price, stock in TEAS:
            session.add(Product(name=name, notes=notes, colour=colour, price_cents=price, stock=stock))
        session.add(User(email=EMAIL, name="Demo", password_hash=_password_hash()))
        session.commit()


def prepare() -> None:
    """Bring the database in DATABASE_URL up to date, and seed it."""
    from alembic import command, config

    settings = config.Config()
    settings.set_main_option("script_location", "shop:migrations")
    command.upgrade(settings, "head")
    with Session(make_engine()) as session:
        seed(session)


@functools.cache
def _password_hash() -> str:
    return hash_password(PASSWORD)
