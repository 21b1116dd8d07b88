"""What a route reaches through its request."""

from dataclasses import dataclass

from fastapi import Request

from service.settings import Settings
from service.storage.files import Files

# Whose things they are while no key is in use.
LOCAL_OWNER = "local"


@dataclass(frozen=True)
class Services:
    settings: Settings
    files: Files


def services(request: Request) -> Services:
    found: Services = request.app.state.services
    return found


def owner(request: Request) -> str:
    """The caller's name, safe in a path. Each owner sees only their own stored things."""
    name: str = request.scope.get("owner", LOCAL_OWNER)
    return name
