"""The `mdp-service` command."""

import argparse

import uvicorn

from service.app import create_app
from service.operations.logs import configure_logs
from service.settings import Settings
from service.warmup import fill_cache


def main() -> None:
    parser = argparse.ArgumentParser(prog="mdp-service", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser("serve", help="run the API and its own workers")
    for name in ("host", "port", "data_dir"):
        serve.add_argument(
            f"--{name.replace('_', '-')}", help=Settings.model_fields[name].description
        )
    commands.add_parser("warm", help="compile the kernels ahead of the first start")
    options = {name: value for name, value in vars(parser.parse_args()).items() if value}
    command = options.pop("command")
    settings = Settings(**options)
    configure_logs(settings.log_level)
    if command == "warm":
        fill_cache()
    else:
        uvicorn.run(
            create_app(settings),
            host=settings.host,
            port=settings.port,
            access_log=False,
            log_config=None,
            ws="none",
        )
