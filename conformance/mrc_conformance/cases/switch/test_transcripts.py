"""The golden transcripts of a switch."""

from mrc_conformance.cases.transcripts import cases_of

globals().update(cases_of("switch", __name__))
