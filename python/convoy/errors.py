"""What Convoy raises. Each message is one line that names the cause."""


class Error(RuntimeError):
    """The base of Convoy's errors. It is raised directly when a device fails."""


class InvalidArgumentError(Error, ValueError):
    """The call is wrong: shapes, types, devices or options."""


class UnsupportedError(Error):
    """The call is valid, and this build or device cannot do it."""


class UnavailableError(Error):
    """A backend or a device is missing."""


class BadFileError(Error):
    """A file cannot be opened, read or understood."""


class OutOfMemoryError(Error):
    """The device or the host has too little memory."""
