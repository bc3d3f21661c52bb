"""The exception type that the command line and the stages print without a traceback."""


class DragomanError(Exception):
    """An error in the user's input or configuration. The message states the cause in one line."""
