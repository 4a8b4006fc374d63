"""The golden transcripts of a requestor."""

from mrc_conformance.cases.transcripts import cases_of

globals().update(cases_of("requestor", __name__))
