"""Assembles the application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from service.context import Services
from service.errors import answer_errors_as_problems
from service.routes import examples, health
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
    return app
