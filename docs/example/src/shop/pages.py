"""The HTML routes."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.templating import Jinja2Templates

from shop import accounts, catalogue, orders, pricing
from shop.visitors import COOKIE, Database, Visitor, token_of

router = APIRouter()
templates = Jinja2Templates(Path(__file__).with_name("templates"))
templates.env.filters["money"] = pricing.money
Field = Annotated[str, Form()]


@router.get("/")
def home(request: Request, session: Database, user: Visitor, q: str = "") -> Response:
    shown = {"products": catalogue.search(session, q), "q": q, "free_from": pricing.free_shipping_from()}
    return templates.TemplateResponse(request, "home.html", {"user": user, **shown})


@router.get("/orders")
def history(request: Request, session: Database, user: Visitor) -> Response:
    if user is None:
        return RedirectResponse("/login", 303)
    return templates.TemplateResponse(
        request, "orders.html", {"user": user, "orders": orders.history(session, user)}
    )


@router.get("/login")
def login_form(request: Request) -> Response:
    return templates.TemplateResponse(request, "login.html")


@router.post("/login")
def log_in(request: Request, email: Field, password: Field, session: Database) -> Response:
    token = accounts.log_in(session, email, password)
    if token is None:
        return templates.TemplateResponse(request, "login.html", {"email": email, "failed": True}, 401)
    response = RedirectResponse("/", 303)
    response.set_cookie(COOKIE, token, httponly=True, samesite="lax")
    return response


@router.post("/logout")
def log_out(request: Request, session: Database) -> Response:
    accounts.log_out(session, token_of(request))
    response = RedirectResponse("/", 303)
    response.delete_cookie(COOKIE)
    return response
