from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy import text
from sqlalchemy.orm import sessionmaker

from shop import api, counter, pages
from shop.assistant import ClaudeAgent
from shop.database import make_engine
from shop.orders import Refused
from shop.visitors import Database


def create_app() -> FastAPI:
    engine = make_engine()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        engine.dispose()

    app = FastAPI(title="Steep", lifespan=lifespan, exception_handlers={Refused: _refused})
    app.state.sessions = sessionmaker(engine, expire_on_commit=False)
    app.state.agent = ClaudeAgent(app.state.sessions)
    app.get("/health")(_health)
    for routes in (api, counter, pages):
        app.include_router(routes.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    return app


def _health(session: Database) -> dict[str, str]:
    session.execute(text("SELECT 1"))
    return {"status": "ok"}


def _refused(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 409)
