"""Everyday words that CLDR lacks, by language."""

MAGNITUDES = {
    "en": {"dozen": 12, "grand": 10**3, "lakh": 10**5, "lakhs": 10**5, "crore": 10**7, "crores": 10**7}
    | {"mn": 10**6, "mln": 10**6, "bn": 10**9},
    "de": {"dutzend": 12, "tsd": 10**3},
    "hi": {"मिलियन": 10**6, "बिलियन": 10**9, "ट्रिलियन": 10**12},
    "fa": {"ملیون": 10**6, "ملیارد": 10**9},
}
# These change a number's size, and we do not say to what.
OTHER_MAGNITUDES = [
    "hundred",
    "hundreds",
    "thou",
    "mm",
    "mmm",
    "lac",
    "lacs",
    "teur",
    "keur",
    "kusd",
    "meur",
    "musd",
]
# Magnitudes somewhere, and common words elsewhere.
ALSO_WORDS = {"bill", "bin", "bio", "das", "grand", "kun", "mano", "mia", "mie", "miler", "tis", "tri"}

HALF = {
    "en": "and a half", "de": "einhalb", "es": "y medio", "fa": "و نیم", "fr": "et demi", "it": "e mezzo",
    "pt": "e meio", "tr": "buçuk", "zh": "半",
}  # fmt: skip
MINUS = {"en": "minus", "de": "minus", "fa": "منفی"}
PERCENT = ["per cent", "pct", "pc.", "percentage", "per mille", "bps", "basis points"]

# A hundredth of a currency, besides the cent.
MINOR_UNITS = {
    "en": ["pence", "penny", "pennies", "paise", "sen"],
    "de": ["Rappen"],
    "es": ["céntimo", "céntimos", "centavo", "centavos"],
    "fr": ["centime", "centimes"],
    "it": ["centesimo", "centesimi"],
    "pl": ["gr", "grosz", "grosze", "groszy"],
    "pt": ["cêntimo", "cêntimos", "centavo", "centavos"],
    "ru": ["коп", "копейка", "копейки", "копеек"],
    "sv": ["öre"],
    "tr": ["kuruş"],
}
CURRENCY_WORDS = [
    "rs",
    "rp",
    "fr",
    "tl",
    "lei",
    "руб",
    "грн",
    "ریال",
    "تومان",
    "درهم",
    "دلار",
    "یورو",
    "bucks",
    "quid",
]
# ISO 4217 codes that are also words.
WORDLIKE_CODES = {
    "ALL",
    "BAM",
    "BOB",
    "COP",
    "CUP",
    "GEL",
    "MAD",
    "MOP",
    "PEN",
    "PHP",
    "RUB",
    "SOS",
    "TOP",
    "TRY",
}
COUNTERS = ["x", "pc", "pcs", "ea"]

RELATIVE_DAYS = {
    "en": {"day after tomorrow": 2, "day before yesterday": -2, "tonight": 0},
    "fa": {"پس فردا": 2},
}
# Where "tomorrow" is also "morning", the word before it shows that it is not the day.
MORNING_AFTER = ["guten", "am", "heute", "gestern", "jeden", "la", "esta", "cada"]
DATE_JOINERS = ["of", "in", "del"]
ORDINAL_ENDINGS = ["st", "nd", "rd", "th", "er", "e", "de", "ste", "º", "°", "ام", "م"]
