"""Passwords and logins."""

import hashlib
import secrets
from datetime import UTC, datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from shop.models import Login, User

LOGIN_LASTS = timedelta(days=14)


def hash_password(password: str, salt: str | None = None) -> str:
    salt = salt or secrets.token_hex(16)
    return f"{salt}:{hashlib.scrypt(password.encode(), salt=salt.encode(), n=2**14, r=8, p=1).hex()}"


def is_password(password: str, stored: str) -> bool:
    return secrets.compare_digest(hash_password(password, stored.partition(":")[0]), stored)


def log_in(session: Session, email: str, password: str) -> str | None:
    """A new token, if the password is right."""
    user = session.scalar(select(User).where(User.email == email.strip().lower()))
    if user is None or not is_password(password, user.password_hash):
        return None
    token = secrets.token_urlsafe()
    session.add(Login(token_hash=_digest(token), user_id=user.id, expires=datetime.now(UTC) + LOGIN_LASTS))
    session.commit()
    return token


def log_out(session: Session, token: str) -> None:
    if login := session.get(Login, _digest(token)):
        session.delete(login)
        session.commit()


def user_for(session: Session, token: str) -> User | None:
    current = (Login.token_hash == _digest(token)) & (Login.expires > datetime.now(UTC))
    return session.scalar(select(User).join(Login).where(current))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
