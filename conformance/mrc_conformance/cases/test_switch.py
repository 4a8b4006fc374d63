"""The cases for a switch."""

from mrc_conformance.suite.inventory import cases_of

globals().update(cases_of("switch"))
