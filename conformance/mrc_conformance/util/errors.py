"""The errors that can stop a run, told apart by whose fault they are."""


class UsageError(Exception):
    """The user's input is wrong. The message says what to change."""


class DeviceLost(Exception):
    """The device exited, hung, broke the device protocol or went silent on the wire."""


class DeviceRefused(Exception):
    """The device answered a control operation with an error."""


class OutputError(Exception):
    """A file could not be written, as on a full disk."""
