"""The golden transcripts of a responder."""

from mrc_conformance.cases.transcripts import cases_of

globals().update(cases_of("responder", __name__))
