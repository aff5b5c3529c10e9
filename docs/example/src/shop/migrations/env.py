from alembic import context

from shop.database import make_engine
from shop.models import Base

engine = make_engine()
with engine.connect() as connection:
    # SQLite alters a table by copying it, which Alembic calls a batch.
    context.configure(connection=connection, target_metadata=Base.metadata, render_as_batch=True)
    with context.begin_transaction():
        context.run_migrations()
engine.dispose()
