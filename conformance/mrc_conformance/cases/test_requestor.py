"""The cases for a requestor."""

from mrc_conformance.suite.inventory import cases_of

globals().update(cases_of("requestor"))
