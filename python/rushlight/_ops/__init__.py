"""Operators composed in Python from the core's. Importing this package also attaches their `Tensor` methods."""

from typing import TYPE_CHECKING

from . import operator, reshaping_in_place  # noqa: F401
from .contraction import *  # noqa: F403
from .creation import *  # noqa: F403
from .diagonals import *  # noqa: F403
from .differences import *  # noqa: F403
from .elementwise import *  # noqa: F403
from .indexing import *  # noqa: F403
from .joining import *  # noqa: F403
from .matrices import *  # noqa: F403
from .norms import *  # noqa: F403
from .ordering import *  # noqa: F403
from .products import *  # noqa: F403
from .questions import *  # noqa: F403
from .questions import _assert as _assert
from .questions import _check as _check
from .reductions import *  # noqa: F403
from .sampling import *  # noqa: F403
from .searching import *  # noqa: F403
from .shapes import *  # noqa: F403

# isort: split
# Last, so that every operator and in-place form is there to be found.
from .aliases import *  # noqa: F403

if not TYPE_CHECKING:  # type checkers follow the imports above, and cannot evaluate this
    __all__ = list(operator.FUNCTIONS)
