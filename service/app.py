"""Assembles the application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from service.context import Services
from service.errors import answer_errors_as_problems
from service.operations.access import Access
from service.operations.keys import owners_by_key
from service.operations.observer import Observer
from service.routes import examples, health, metrics
from service.settings import Settings
from service.storage.files import Files
from service.warmup import warm_kernels


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        files = Files(str(settings.data_dir / "storage"))
        app.state.services = Services(settings, files)
        warm = asyncio.to_thread(warm_kernels) if settings.warm_up else asyncio.sleep(0)
        app.state.warming = asyncio.ensure_future(warm)
        yield

    app = FastAPI(title="mdp-service", lifespan=lifespan)
    answer_errors_as_problems(app)
    app.include_router(health.router)
    app.include_router(examples.router)
    app.include_router(metrics.router)
    _surround(app, settings)
    return app


def _surround(app: FastAPI, settings: Settings) -> None:
    """Add the middleware, innermost first."""
    app.add_middleware(Access, owners=owners_by_key(settings), origins=settings.cors_origins)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    app.add_middleware(Observer)
