"""Reads a board's cron line."""

from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from calliope.core.errors import InvalidInput

FIELDS = 5  # A sixth would be seconds.
_timezones = cache(available_timezones)


def next_time(schedule: str | None, timezone: str, after: float) -> float | None:
    """In seconds since 1970, as `after` is. Raises if the line or the zone is not understood."""
    if timezone not in _timezones():
        raise InvalidInput("timezone_invalid", f"timezone: {timezone!r} is not one such as Europe/Paris.")
    start = datetime.fromtimestamp(after, ZoneInfo(timezone))
    if schedule is None:
        return None
    if len(schedule.split()) != FIELDS:
        raise _invalid("it needs five fields: minute, hour, day, month and weekday")
    try:
        # In the hour that comes twice, the next time on the wall may already have passed.
        return next(moment for each in CronSim(schedule, start) if (moment := each.timestamp()) > after)
    except (CronSimError, ValueError) as error:
        raise _invalid(str(error).lower()) from None
    except StopIteration:
        raise _invalid("its time never comes") from None


def _invalid(cause: str) -> InvalidInput:
    return InvalidInput("schedule_invalid", f"schedule: {cause}. Mondays at seven is `0 7 * * MON`.")
