"""Parses the time period in a search query, as in "what did we decide last week?"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import numpy as np

from moonkeep.recall.arrays import Floats, Mask

# The first day, and the day after the last.
type DateRange = tuple[date, date]

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_COUNT_BY_WORD = {
    word: count
    for count, words in enumerate(
        ("a one 一", "two 二 两", "three 三", "four 四", "five 五", "six 六", "seven 七 日 天"), 1
    )
    for word in words.split()
}
_MONTH, _ORDINAL = "|".join(_MONTHS), "(?:st|nd|rd|th)?"
_COUNT = r"(\d{1,3}|a|one|two|three|four|five|six|seven|[一二两三四五六七]) ?"
# "May" and "march" are verbs too, so a month needs a preposition or a number beside it.
_NAMED_MONTH = re.compile(
    rf"(?:\b(?:in|on|of|last|early|late|during)|\d{_ORDINAL}) ({_MONTH})\b|\b({_MONTH}),? \d"
)
_NUMBERED_MONTH = re.compile(r"(?<!\d)(0?[1-9]|1[0-2]) ?月|(?<!\d)20\d\d[-/](0[1-9]|1[0-2])(?!\d)")
_DAY_OF_MONTH = re.compile(
    rf"\b(\d\d?){_ORDINAL} (?:of )?(?:{_MONTH})\b|\b(?:{_MONTH}) (\d\d?){_ORDINAL}\b"
    r"|月 ?(\d\d?) ?[日号]|20\d\d[-/]\d\d[-/](\d\d)"
)
_YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)")
_MAX_YEARS_BACK = 20
_DAYS_AGO_BY_PHRASE = {
    re.compile(r"\b(?:today|this (?:morning|afternoon|evening))\b|今天|今早"): 0,
    re.compile(r"(?<!day before )\byesterday\b|\blast night\b|昨天|昨晚"): 1,
    re.compile(r"\bday before yesterday\b|前天"): 2,
}
_UNITS_AGO = re.compile(rf"\b{_COUNT}(day|week)s? ago\b|{_COUNT}个?(天|周|星期)[之以]?前")
_RECENT_UNITS = re.compile(rf"(?:\b(?:last|past) |最近|过去)(?:{_COUNT}个?|(?<=past ))(day|week|天|周|星期)")
_WEEK = re.compile(r"\b(this|last) week\b|([本这上])个?(?:周|星期)(?![一二三四五六日天])")
_RELATIVE_MONTH = re.compile(r"\b(this|last) month\b|([本这上])个?月")
_WEEKDAY = re.compile(rf"\b(last )?({'|'.join(_WEEKDAYS)})\b|(上)?个?(?:周|星期)([一二三四五六日天])")
_PAST_TENSE = re.compile(r"\b(?:did|was|were|last|happened)\b|了|上")
_DAY, _WEEK_LENGTH = timedelta(days=1), timedelta(days=7)


class Period(NamedTuple):
    """Calendar days in the system's time zone. A week starts on Monday."""

    ranges: list[DateRange]
    # True for a day or a week, and False for a month.
    is_narrow: bool

    def compute_mask(self, timestamps: Floats) -> Mask:
        """Return whether each of the POSIX `timestamps` is in the period."""
        mask = np.zeros(len(timestamps), bool)
        for days in self.ranges:
            start, end = (datetime.combine(day, time()).timestamp() for day in days)
            mask |= (timestamps >= start) & (timestamps < end)
        return mask


def parse_period(text: str, now: datetime) -> Period | None:
    text, today = text.lower(), now.astimezone().date()
    months = {_MONTHS.index("".join(groups)) + 1 for groups in _NAMED_MONTH.findall(text)}
    months |= {int("".join(groups)) for groups in _NUMBERED_MONTH.findall(text)}
    if months:
        years = set(map(int, _YEAR.findall(text))) or range(today.year - _MAX_YEARS_BACK, today.year + 1)
        first_days = [date(year, month, 1) for year in years for month in months]
        if days := list(_iter_named_days(text, first_days)):
            return Period(days, is_narrow=True)
        return Period([_get_month_range(day) for day in first_days], is_narrow=False)
    if ranges := list(_iter_relative_ranges(text, today)):
        return Period(ranges, is_narrow=True)
    if match := _RELATIVE_MONTH.search(text):
        is_last = match[1] == "last" or match[2] == "上"
        return Period([_get_month_range(today.replace(day=1) - is_last * _DAY)], is_narrow=False)
    return None


def _get_month_range(day: date) -> DateRange:
    return day.replace(day=1), (day.replace(day=28) + 4 * _DAY).replace(day=1)


def _iter_named_days(text: str, months: list[date]) -> Iterator[DateRange]:
    for number in {int("".join(groups)) for groups in _DAY_OF_MONTH.findall(text)}:
        for month in months:
            with suppress(ValueError):  # the month has no such day
                yield month.replace(day=number), month.replace(day=number) + _DAY


def _iter_relative_ranges(text: str, today: date) -> Iterator[DateRange]:
    monday = today - today.weekday() * _DAY
    for pattern, days_ago in _DAYS_AGO_BY_PHRASE.items():
        if pattern.search(text):
            yield today - days_ago * _DAY, today - (days_ago - 1) * _DAY
    if match := _UNITS_AGO.search(text):
        count, unit = _parse_count(match[1] or match[3]), _parse_unit(match[2] or match[4])
        start = (today if unit == _DAY else monday) - count * unit
        yield start, start + unit
    if match := _RECENT_UNITS.search(text):
        yield today - _parse_count(match[1] or "1") * _parse_unit(match[2]), today + _DAY
    # Without the past tense, a weekday is more often part of the subject: "deploy on Friday".
    if (match := _WEEKDAY.search(text)) and _PAST_TENSE.search(text):
        weekday = _WEEKDAYS.index(match[2]) if match[2] else _parse_count(match[4]) - 1
        day = monday + weekday * _DAY
        if match[3] or day > today or (day == today and match[1]):
            day -= _WEEK_LENGTH
        yield day, day + _DAY
    elif match := _WEEK.search(text):
        start = monday - (match[1] == "last" or match[2] == "上") * _WEEK_LENGTH
        yield start, start + _WEEK_LENGTH


def _parse_count(word: str) -> int:
    return _COUNT_BY_WORD.get(word) or int(word)


def _parse_unit(word: str) -> timedelta:
    return _DAY if word in ("day", "天") else _WEEK_LENGTH
