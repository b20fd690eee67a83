from datetime import date, time

import jdatetime
import pytest
from babel.dates import format_date, format_time
from hypothesis import given, settings
from hypothesis import strategies as st

from support.projects import STRING
from support.reading import check_of, passage, read

DATE, TIME, INSTANT = (STRING | {"format": each} for each in ("date", "time", "date-time"))
LOCALES = [
    "en-US",
    "en-GB",
    "de-DE",
    "fr-FR",
    "es-ES",
    "pt-BR",
    "ru-RU",
    "tr-TR",
    "pl-PL",
    "ja-JP",
    "ko-KR",
    "zh-CN",
]
WRITTEN = date(2027, 3, 1)


def dates(locales, text, written_on=None):
    return read(check_of(DATE, locales), "2027-01-01", text, written_on)


def times(locales, text):
    return read(check_of(TIME, locales), "00:00", text)


@pytest.mark.parametrize("locale", LOCALES)
@settings(max_examples=15)
@given(st.dates(date(1970, 1, 1), date(2068, 1, 1)), st.sampled_from(["short", "medium", "long", "full"]))
def test_a_date_as_its_locale_writes_it(locale, day, style):
    assert dates(locale, f"({format_date(day, style, locale.replace('-', '_'))})") == [str(day)]


@pytest.mark.parametrize("locale", LOCALES)
@settings(max_examples=10)
@given(st.builds(time, st.integers(0, 23), st.integers(0, 59)))
def test_a_time_as_its_locale_writes_it(locale, clock):
    assert times(locale, f"({format_time(clock, 'short', locale=locale.replace('-', '_'))})") == [
        f"{clock:%H:%M}"
    ]


@settings(max_examples=30)
@given(st.dates(date(1950, 1, 1), date(2068, 1, 1)))
def test_a_jalali_date(day):
    it = jdatetime.date.fromgregorian(date=day)
    text = f"{it.year}/{it.month:02}/{it.day}، {it.day} {it.j_months_fa[it.month - 1]} ماه {it.year}"
    assert dates("fa-IR", text.translate(str.maketrans("0123456789", "۰۱۲۳۴۵۶۷۸۹"))) == [str(day)] * 2
    assert dates("en-GB", text) == []


@pytest.mark.parametrize(
    ("locales", "text"),
    [
        *(
            ("", each)
            for each in ["2027-03-25", "25/03/2027", "03/25/27", "25.3.2027", "25 March 2027", "20270325"]
        ),
        *(
            ("en-US", each)
            for each in [
                "Mar. 25, 2027",
                "25-MAR-27",
                "25MAR2027",
                "2027/Mar/25",
                "Mar-25-2027",
                "March the 25th , 2027",
            ]
        ),
        *(
            ("en-GB", each)
            for each in [
                "the twenty-fifth of March, 2027",
                "25 MAR 27 10:15",
                "25/03/27 10:15",
                "report-2027-03-25.pdf",
            ]
        ),
        ("es-MX", "veinticinco de marzo del 2027"),
        ("de-DE", "am 25. März 2027"),
        ("en-GB", "the 25th day of March 2027"),
        ("zh-CN", "二〇二七年三月二十五日"),
        ("zh-CN", "2027年三月25號"),
        ("th-TH", "25/3/2570"),
        ("fa-IR", "پنجم فروردین ۱۴۰۶"),
    ],
)
def test_other_spellings_of_a_date(locales, text):
    assert dates(locales, text) == ["2027-03-25"]


@pytest.mark.parametrize(
    ("locales", "text"),
    [
        *(
            ("", each)
            for each in ["03/04/2027", "1.2.3", "10.1.12.27", "2027-02-30", "12027-03-25", "2027-03-251"]
        ),
        *(
            ("en-GB", each)
            for each in ["March 2027", "25 March", "tomorrow", "03-25-2027-77", "25 Marching 2027"]
        ),
        ("en-GB en-US", "03/04/2027"),
    ],
)
def test_what_is_no_date_or_two(locales, text):
    assert dates(locales, text) == []


@pytest.mark.parametrize(
    ("locale", "text", "found"),
    [
        ("en-US", "today, tomorrow or the day after tomorrow", ["2027-03-01", "2027-03-02", "2027-03-03"]),
        ("en-US", "a week from tomorrow", []),
        ("en-US", "in three days, not 2 days ago", ["2027-03-04", "2027-02-27"]),
        ("en-US", "the 10th of this month, or the 2nd of next month", ["2027-03-10", "2027-04-02"]),
        ("en-US", "for 2 March 5th", ["2027-03-05"]),
        ("en-US", "March 5 next year", ["2028-03-05"]),
        ("en-US", "on 20 December", []),
        ("de-DE", "Guten Morgen! Bitte übermorgen", ["2027-03-03"]),
        ("fr-FR", "après-demain", ["2027-03-03"]),
        ("fa-IR", "پس‌فردا یا ۲۰ اسفند", ["2027-03-03", "2027-03-11"]),
        ("ja-JP", "明日か3月5日", ["2027-03-02", "2027-03-05"]),
        ("ja-JP", "来年の3月5日、令和2年3月5日", ["2028-03-05"]),
        ("ko-KR", "지난해 3월 5일, 재작년 3월 5일", []),
        ("en-US", "March 5 nineteen eighty; March 6, twenty guests", ["2027-03-06"]),
        ("es-ES", "cinco de marzo de dos mil diez", []),
        ("hi-IN", "कल, आज, 5 फरवरी", ["2027-03-01", "2027-02-05"]),
    ],
)
def test_a_date_that_depends_on_when_it_was_written(locale, text, found):
    assert dates(locale, text, WRITTEN) == found


def test_a_date_with_no_year_may_lie_just_across_new_year():
    assert dates("en-GB", "3 January or 20 December", date(2026, 12, 28)) == ["2027-01-03", "2026-12-20"]
    assert dates("en-GB", "3 January or 20 December", date(2027, 1, 5)) == ["2027-01-03", "2026-12-20"]


@pytest.mark.parametrize(
    ("locale", "text", "found"),
    [
        (
            "en-US",
            "4pm, 4.30 p.m., 12 am, 12:15 PM, 09:30, noon",
            ["16:00", "16:30", "00:00", "12:15", "09:30", "12:00"],
        ),
        ("en-US", "half past four in the afternoon, quarter to 12 in the morning", ["16:30", "11:45"]),
        (
            "en-US",
            "twenty past 3 pm; four thirty pm; evening 6; 8 at night",
            ["15:20", "16:30", "18:00", "20:00"],
        ),
        ("en-US", "from 10 to 4 pm", ["16:00"]),
        ("en-US", "at 4:30, half past four, or 4 o'clock", []),
        ("en-US", "a 3 night stay for 2; 25:10; 10:75", []),
        ("en-GB", "at 4:30 or 20:13:39", ["04:30", "20:13:39"]),
        ("de-DE", "für 2 am Montag um 14 Uhr, 14.30 Uhr oder 8 Uhr abends", ["14:00", "14:30", "20:00"]),
        ("fr-FR", "à 14h30", ["14:30"]),
        ("fr-FR", "10:30 du matin, 1 heure du matin, 7h du soir", ["10:30", "01:00", "19:00"]),
        ("fr-FR", "à 17 heures 45, il y a 17 heures, limité à 3 heures", ["17:45"]),
        ("de-DE", "halb sechs abends, 4 Uhr am Nachmittag, für 2 am Abend", ["17:30", "16:00"]),
        ("es-ES", "las seis y media de la tarde, las seis y veinte de la tarde", ["18:30", "18:20"]),
        ("es-ES", "entre las seis y diez de la noche", []),
        ("pt-BR", "às 19 horas, as 19 horas", ["19:00"]),
        ("nl-NL", "6 uur 20 's avonds, vanavond om 7 uur", ["18:20"]),
        ("sv-SE", "kl. 16.45", ["16:45"]),
        ("hi-IN", "रात 11 बजे, 11 बजे", ["23:00"]),
        ("zh-CN", "下午四點二十分，晚上八点零五，下午两点一刻", ["16:20", "20:05", "14:15"]),
        ("ko-KR", "12일 저녁 8시반에", ["20:30"]),
        ("ja-JP", "2時間で3点", []),
        ("en-US", "for 2 this evening, at 7:30 this evening", ["19:30"]),
        ("ja-JP", "午後4時半と9時15分", ["16:30", "09:15"]),
        ("fa-IR", "ساعت ۴:۳۰ عصر", ["16:30"]),
    ],
)
def test_times(locale, text, found):
    assert times(locale, text) == found


def test_seconds_count_only_where_the_value_has_them():
    found = [passage(check_of(TIME), each, "at 20:13:39") for each in ("20:13", "20:13:39Z", "20:13:00Z")]
    assert found == ["20:13:39", "20:13:39", None]


@pytest.mark.parametrize(
    ("text", "stands"),
    [
        ("2027-03-25T16:30:00+01:00", True),
        ("2027-03-25T15:30:00Z", True),
        ("2027-03-25T16:30:00Z", False),
        ("25 March 2027 at 4:30 pm", True),
        ("4:30 pm on 25/03/2027 UTC", True),
        ("25/03/2027 16:30 UTC", False),
        ("25/03/2027 16:30-17:30", True),
        ("25 March 2027. The next day, 16:30", False),
    ],
)
def test_an_instant_needs_its_date_its_time_and_any_zone(text, stands):
    assert bool(passage(check_of(INSTANT, "en-GB"), "2027-03-25T16:30:00+01:00", text)) == stands
