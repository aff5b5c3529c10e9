"""The basket's WebSocket. A request is {"id", "action", "product"}; its reply is {"id", "result" or "error"}."""

from typing import Any

from fastapi import APIRouter, WebSocket
from fastapi.concurrency import run_in_threadpool

from shop import accounts, orders
from shop.visitors import token_of

router = APIRouter()


@router.websocket("/ws")
async def counter(socket: WebSocket) -> None:
    await socket.accept()
    async for request in socket.iter_json():
        try:
            reply = {"result": await run_in_threadpool(_serve, socket, request)}
        except orders.Refused as error:
            reply = {"error": str(error)}
        await socket.send_json({"id": request.get("id"), **reply})


def _serve(socket: WebSocket, request: dict[str, Any]) -> dict[str, Any]:
    with socket.app.state.sessions() as session:
        user = accounts.user_for(session, token_of(socket))
        if user is None:
            raise orders.Refused("Please sign in.")
        placed = None
        match request:
            case {"action": "add" | "remove" as action, "product": int(product)}:
                orders.change(session, user, product, 1 if action == "add" else -1)
            case {"action": "checkout"}:
                placed = orders.check_out(session, user).id
            case {"action": "basket"}:
                pass
            case _:
                raise orders.Refused("Unknown request.")
        return {**orders.basket(session, user), "order": placed}
