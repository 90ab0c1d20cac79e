"""The keyword `time_limit`."""

import math
import numbers
from datetime import timedelta
from typing import Any

from fulltilt import _native
from fulltilt._native import Error

# A text such as "8h30m", or seconds.
TimeLimit = str | float | timedelta | None


def limit_in_seconds(limit: Any) -> float | None:
    if limit is None:
        return None
    if isinstance(limit, str):
        try:
            return _native.parse_duration(limit)
        except Error as error:
            raise Error(f"time_limit: {error}") from None
    if isinstance(limit, bool) or not isinstance(limit, numbers.Real | timedelta):
        raise TypeError(f'time_limit must be a text such as "8h30m", a timedelta or a number of seconds, not {limit!r}')
    seconds = limit.total_seconds() if isinstance(limit, timedelta) else float(limit)
    if not 0 < seconds < math.inf:
        raise Error(f"time_limit must be above 0 seconds and finite, not {limit!r}")
    return seconds


def stop_notice(steps: int, has_folder: bool) -> str:
    way_on = "call again with resume=True to go on" if has_folder else "with `out`, it could have been resumed"
    return f"for the time limit, after step {steps:,}; {way_on}"
