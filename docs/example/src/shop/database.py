import os

from sqlalchemy import Engine, create_engine


def make_engine() -> Engine:
    url = os.environ.get("DATABASE_URL", "sqlite:///shop.db")
    return create_engine(url.replace("postgresql://", "postgresql+psycopg://", 1))
