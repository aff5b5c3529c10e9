"""Baskets, orders and stock. Prices become whole cents."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("products", sa.Column("stock", sa.Integer, nullable=False, server_default="0"))
    op.add_column("products", sa.Column("price_cents", sa.Integer))
    op.execute("UPDATE products SET price_cents = CAST(ROUND(price * 100) AS INTEGER)")
    with op.batch_alter_table("products") as products:
        products.alter_column("price_cents", nullable=False)
        products.drop_column("price")
    op.create_table(
        "basket_lines",
        sa.Column("user_id", sa.Integer, sa.ForeignKey("users.id"), primary_key=True),
        sa.Column("product_id", sa.Integer, sa.ForeignKey("products.id"), primary_key=True),
        sa.Column("quantity", sa.Integer, nullable=False),
    )
    op.create_table(
        "orders",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("user_id", sa.Integer, sa.ForeignKey("users.id"), nullable=False),
        sa.Column("summary", sa.String, nullable=False),
        sa.Column("total_cents", sa.Integer, nullable=False),
    )
