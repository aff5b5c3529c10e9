"""What every route needs to know about a request."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.requests import HTTPConnection
from sqlalchemy.orm import Session

from shop import accounts
from shop.models import User

COOKIE = "session"


def token_of(connection: HTTPConnection) -> str:
    bearer = connection.headers.get("Authorization", "").removeprefix("Bearer ")
    return bearer or connection.cookies.get(COOKIE, "")


def _session(connection: HTTPConnection) -> Iterator[Session]:
    with connection.app.state.sessions() as session:
        yield session


Database = Annotated[Session, Depends(_session)]


def _visitor(connection: HTTPConnection, session: Database) -> User | None:
    return accounts.user_for(session, token_of(connection))


Visitor = Annotated[User | None, Depends(_visitor)]


def _customer(user: Visitor) -> User:
    if user is None:
        raise HTTPException(401, "Please sign in.")
    return user


Customer = Annotated[User, Depends(_customer)]
