"""The exception for errors that a user can correct, and helpers that build its messages."""

import difflib
import importlib.util
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class UserError(Exception):
    """An invalid setting, file or user component. The command line prints the message without a traceback."""


class DivergenceError(UserError):
    """A metric is not finite. In a search, this fails one trial and not the command."""


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return " Did you mean X?" for the closest match to `name` in `known_names`, or "" if none is close."""
    matches = difflib.get_close_matches(name, list(known_names), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


@contextmanager
def convert_user_code_errors(action: str) -> Iterator[None]:
    """Re-raise an exception from the user's code as a `UserError` that names `action`, the file and the line."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        library_paths = "<", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parent)
        frames = traceback.extract_tb(error.__traceback__)
        user_frames = [frame for frame in frames if not frame.filename.startswith(library_paths)]
        location = f" ({user_frames[-1].filename}, line {user_frames[-1].lineno})" if user_frames else ""
        message = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"{action} raised {type(error).__name__}: {message}{location}.") from error


def require_extra(module: str, extra: str, feature: str) -> None:
    """Raise `UserError` unless `module`, which `feature` requires and the package extra `extra` provides, exists."""
    if not importlib.util.find_spec(module):
        raise UserError(f"{feature} needs the {extra} extra. In the checkout, run: pip install '.[{extra}]'")


class ActionSpaceError(UserError):
    """A component that requires `Discrete` actions was built for another action space."""


@contextmanager
def name_action_space_errors(component: str) -> Iterator[None]:
    """Prefix the message of an `ActionSpaceError` with `component`, such as "backbone=rma"."""
    try:
        yield
    except ActionSpaceError as error:
        raise UserError(f"{component}: {error}") from None
