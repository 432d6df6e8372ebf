"""The HTTP API."""

from typing import Any

from fastapi import FastAPI

from .. import dashboard
from . import admin, calls, health, history, problems, speakers, stream, whip
from .access import Authenticator
from .common import Node
from .gate import Gate, is_protected


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what the gate and the error handlers do, which no route declares."""
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        document["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        document["components"]["schemas"]["Problem"] = problems.Problem.model_json_schema()
        content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for path, operations in document["paths"].items():
            for operation in operations.values():
                operation["responses"]["default"] = {"description": "Problem details", "content": content}
                if is_protected(path):
                    operation["security"] = [{"bearer": []}]
        return document


def create_app(service: Node) -> FastAPI:
    app = _Api(
        title="Callprint",
        version=health.VERSION,
        docs_url=None,  # both load scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.state.authenticator = authenticator = Authenticator(service.store, service.settings)
    app.add_middleware(Gate, authenticator=authenticator, frame_ancestors=service.settings.embed_origins)
    problems.install(app)
    for routes in (speakers, calls, history, stream, whip, admin, health):
        app.include_router(routes.router)
    dashboard.mount(app)
    return app
