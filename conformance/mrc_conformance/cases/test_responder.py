"""The cases for a responder."""

from mrc_conformance.suite.inventory import cases_of

globals().update(cases_of("responder"))
