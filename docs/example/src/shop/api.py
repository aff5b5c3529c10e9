"""The JSON routes."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Request

from shop import accounts, assistant, catalogue, orders
from shop.visitors import Customer, Database

router = APIRouter(prefix="/api")
Text = Annotated[str, Body(embed=True, min_length=1, max_length=500)]


@router.post("/login")
def log_in(email: Text, password: Text, session: Database) -> dict[str, str]:
    if token := accounts.log_in(session, email, password):
        return {"token": token}
    raise HTTPException(401, "Wrong email or password.")


@router.get("/me")
def me(user: Customer) -> dict[str, str]:
    return {"email": user.email, "name": user.name}


@router.get("/products")
def products(session: Database, q: str = "") -> list[dict[str, object]]:
    return [catalogue.describe(product) for product in catalogue.search(session, q)]


@router.post("/basket/{product}")
def add(product: int, session: Database, user: Customer, quantity: int = 1) -> dict[str, Any]:
    orders.change(session, user, product, quantity)
    return orders.basket(session, user)


@router.post("/orders", status_code=201)
def check_out(session: Database, user: Customer) -> dict[str, int]:
    order = orders.check_out(session, user)
    return {"id": order.id, "total_cents": order.total_cents}


@router.post("/assistant")
def ask(question: Text, request: Request, user: Customer) -> dict[str, Any]:
    try:
        return assistant.ask(request.app.state.agent, question)
    except assistant.Unavailable as error:
        raise HTTPException(503, str(error)) from None
