"""Generates the vectors from the formats and the reference, without reading any stored vector."""

from mrc_conformance.tools.vectors.making import functions, switch_functions
from mrc_conformance.tools.vectors.making.frames import frames
from mrc_conformance.tools.vectors.making.invalid_frames import invalid_frames
from mrc_conformance.tools.vectors.making.nscc_steps import nscc_steps
from mrc_conformance.tools.vectors.making.reading_frames import reading_frames
from mrc_conformance.tools.vectors.making.requestor_transcripts import requestor_transcripts
from mrc_conformance.tools.vectors.making.responder_transcripts import responder_transcripts
from mrc_conformance.tools.vectors.making.switch_transcripts import switch_transcripts
from mrc_conformance.vector_files.spelling import Entry
from mrc_spec import catalogue

KINDS = {
    "frames": lambda: (*frames(), *reading_frames()),
    "invalid_frames": invalid_frames,
    "icrc": functions.icrcs,
    "psn": functions.psns,
    "sack_bitmaps": functions.sack_bitmaps,
    "timeouts": functions.timeouts,
    "evs": functions.ev_expansions,
    "usids": switch_functions.usid_hops,
    "trimming": switch_functions.trims,
    "nscc": nscc_steps,
    "responder": responder_transcripts,
    "requestor": requestor_transcripts,
    "switch": switch_transcripts,
}


def _is_lawful(vector: Entry) -> bool:
    """Whether the vector is still valid. It is not if a draft settled one of its readings another way."""
    readings = catalogue.readings()
    return all(
        readings[name].settled in (None, option) or not option for name, option in vector["readings"].items()
    )


def make() -> dict[str, list[Entry]]:
    return {kind: list(filter(_is_lawful, source())) for kind, source in KINDS.items()}
