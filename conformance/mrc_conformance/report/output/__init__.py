"""Every file that a command writes goes through here. See docs/reports.md."""
