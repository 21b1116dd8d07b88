"""A result in the form that `Accept` asks for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fastapi import Request, Response

from service import plots
from service.formats import media
from service.formats.writers.json import write_json
from service.formats.writers.npz import write_npz
from service.results import Result


@dataclass(frozen=True)
class Writer:
    write: Callable[[Result, Mapping[str, str]], bytes]  # also gets the query
    needs: tuple[str, ...] = ()  # the parts that it shows whatever `include` says


WRITERS = {
    media.JSON: Writer(lambda result, _: write_json(result)),
    media.NPZ: Writer(lambda result, _: write_npz(result)),
}
ANSWER_TYPES = (*WRITERS, *plots.PLOT_TYPES)

_IN_HEADERS = ("algorithm", "converged", "error_bound", "policy_loss_bound", "ignored_columns")


def negotiate(http: Request) -> str:
    """The media type of the answer. Call it before the work, so that a 406 costs nothing."""
    return media.negotiate(http.headers.get("accept"), ANSWER_TYPES)


def parts_needed(media_type: str, http: Request) -> Sequence[str]:
    """What a solve must compute for this form, whatever `include` says."""
    if media_type in plots.PLOT_TYPES:
        return plots.parts_plotted(plots.plot_options(http.query_params))
    return WRITERS[media_type].needs


def render(result: Result, media_type: str, http: Request) -> Response:
    """This blocks: call it on a thread."""
    headers = {"Vary": "Accept"}
    query = http.query_params if http.scope["query_string"] else {}
    if media_type in plots.PLOT_TYPES:
        drawing = plots.draw({"": result}, media_type, plots.plot_options(query))
        return Response(drawing.content, 200, headers | drawing.headers, media_type)
    return Response(WRITERS[media_type].write(result, query), 200, headers, media_type)
