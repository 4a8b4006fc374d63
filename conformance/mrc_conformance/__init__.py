"""The judge: rules, cases, the tester, attachments, reports and the `mrc` command."""

__version__ = "0.1.0"
