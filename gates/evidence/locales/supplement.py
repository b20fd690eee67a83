"""Everyday words that CLDR lacks, by language."""

MAGNITUDES = {
    "en": {"dozen": 12, "grand": 10**3, "lakh": 10**5, "lakhs": 10**5, "crore": 10**7, "crores": 10**7}
    | {"dozens": 12, "millions": 10**6, "billions": 10**9, "mn": 10**6, "mln": 10**6}
    | {"bn": 10**9, "bln": 10**9, "trn": 10**12},
    "de": {"dutzend": 12, "tsd": 10**3, "t€": 10**3, "mia": 10**9},
    "es": {"docena": 12, "docenas": 12, "millardo": 10**9, "millardos": 10**9, "cientos": 100},
    "fr": {"douzaine": 12, "douzaines": 12, "mds": 10**9},
    "pt": {"dúzia": 12, "dúzias": 12},
    "sv": {"tkr": 10**3, "mkr": 10**6, "mnkr": 10**6, "mdkr": 10**9, "mdr": 10**9},
    "tr": dict.fromkeys(["bine", "bini", "binden", "bindir", "binlik"], 10**3)
    | dict.fromkeys(["milyona", "milyonu", "milyondan", "milyonluk"], 10**6)
    | dict.fromkeys(["milyara", "milyarı", "milyardan", "milyarlık"], 10**9),
    "hi": {"मिलियन": 10**6, "बिलियन": 10**9, "ट्रिलियन": 10**12},
    "fa": {"ملیون": 10**6, "ملیارد": 10**9},
    "km": {"កោដិ": 10**7},
    # CLDR's compact numbers make it a million.
    "ne": {"करोड": 10**7},
}
# These change a number's size, and we do not say to what.
OTHER_MAGNITUDES = [
    "hundred", "hundreds", "thou", "mm", "mmm", "lac", "lacs", "teur", "keur", "kusd", "meur", "musd", "mdd",
    "mdp", "sejuta", "sajuta", "半", "角", "毛",
]  # fmt: skip
# What these add to the number after them.
LEADING_FRACTIONS = {"सवा": 0.25, "साढ़े": 0.5, "साढे": 0.5, "पौने": -0.25}
# These make a numerator of the number after them, as Turkish "üçte iki" is two thirds.
DENOMINATORS = ["üçte", "dörtte", "beşte", "binde"]
# Most fractions are CLDR's ordinals, perhaps with one of these endings. The others follow.
FRACTION_ENDINGS = ["s", "l", "del", "delar", "dele", "deler"]
FRACTIONS = [
    "half", "halves", "third", "thirds", "quarter", "quarters", "fifths", "tenths", "halb", "tercio",
    "tercios", "cuarto", "cuartos", "tiers", "quart", "quarts", "terzi", "quarti", "quinti", "decimi",
    "kwart", "terço", "terços", "kvart", "तिहाई", "चौथाई", "целая", "целых",
]  # fmt: skip
# What can count a magnitude, though it is no number alone.
MULTIPLES = {
    "en": {"a": 1, "half a": 0.5, "a half": 0.5, "a quarter": 0.25, "quarter of a": 0.25},
    "de": {"eine halbe": 0.5, "einer halben": 0.5, "anderthalb": 1.5},
    "es": {"medio": 0.5, "media": 0.5},
    "fr": {"un demi": 0.5},
    "hi": {"डेढ़": 1.5, "डेढ": 1.5, "ढाई": 2.5, "सवा": 1.25},
    "it": {"mezzo": 0.5},
    "nl": {"een half": 0.5, "anderhalf": 1.5},
    "pt": {"meio": 0.5, "meia": 0.5},
    "sv": {"en halv": 0.5},
    "tr": {"yarım": 0.5},
}
SEVERAL = ["few", "several", "couple", "couple of", "einige", "mehrere", "paar", "数", "數", "几", "幾"]
# Between the two halves of a decimal or a fraction.
POINTS, OVER = ["punto", "ponto", "punt"], ["分之", "分の", "분의"]
# Hindi is spelt in more ways than CLDR gives.
SPELLINGS = [("\u093c", ""), ("ँ", "ं"), ("ंब", "म्ब"), ("न्द", "ंद"), ("नबे", "नवे"), ("छह", "छः"), ("छह", "छे")]
# Magnitudes somewhere, and common words elsewhere.
ALSO_WORDS = {
    "bill",
    "bin",
    "bine",
    "bini",
    "bio",
    "das",
    "grand",
    "kun",
    "mano",
    "mia",
    "mie",
    "miler",
    "tis",
    "tri",
}

HALF = {
    "en": ["and a half"], "ar": ["و نصف"], "da": ["og en halv"], "de": ["einhalb"],
    "es": ["y medio", "y media"], "fa": ["و نیم"], "fr": ["et demi", "et demie"], "he": ["וחצי"],
    "it": ["e mezzo", "e mezza"], "nl": ["en een half", "en half"], "pl": ["i pół"],
    "pt": ["e meio", "e meia"], "ru": ["с половиной"], "sv": ["och en halv"], "tr": ["buçuk"],
}  # fmt: skip
# The languages whose word for a minus has no other meaning, such as "less".
SURE_OF_MINUS = {"de", "en", "fa", "ja", "ko", "sv", "tr", "zh"}
MINUS = ["minus", "negative", "negativo", "منفی", "마이나스"]
# "At least" and "more or less", which end in the word for a minus.
NO_MINUS = [
    "al menos", "lo menos", "o menos", "ao menos", "pelo menos", "ou menos", "au moins", "ou moins", "o meno",
]  # fmt: skip
PERCENT = ["per cent", "per cento", "pct", "pc.", "percentage", "per mille", "bps", "basis points"]

# A hundredth of a currency, in any language and in one.
CENTS = ["cent", "cents", "eurocent", "¢"]
MINOR_UNITS = {
    "en": ["pence", "penny", "pennies", "paise", "paisa", "sen", "pfennigs", "kopecks"],
    "de": ["Rappen", "Pfennig", "Pfennige", "Groschen"],
    "es": ["céntimo", "céntimos", "centavo", "centavos"],
    "fr": ["centime", "centimes"],
    "hi": ["पैसा", "पैसे", "सेंट"],
    "it": ["centesimo", "centesimi"],
    "ja": ["セント", "ペンス", "銭"],
    "ko": ["센트", "펜스"],
    "pl": ["gr", "grosz", "grosze", "groszy"],
    "pt": ["cêntimo", "cêntimos", "centavo", "centavos"],
    "ru": ["коп", "копейка", "копейки", "копеек"],
    "sv": ["öre"],
    "tr": ["kuruş", "kuruşa", "kuruşluk", "kuruştan", "kuruştur", "sent"],
    "zh": ["美分", "欧分", "便士"],
}
# Korean joins these to a number, as it does the names of currencies.
KOREAN_UNITS = ["엔", "위안", "불", "명", "개"]
# A Turkish invoice writes its amount as one word: "onlirabeşkuruş".
RUN_TOGETHER = {"tr": ["lira", "kuruş"]}
# Besides "and", between a currency and its hundredths.
WITH = ["con", "com", "with", "&"]
BETWEEN = ["between", "zwischen", "entre", "tra", "fra", "tussen", "mellan"]
CURRENCY_WORDS = [
    "rs", "rp", "fr", "tl", "lei", "руб", "грн", "ریال", "تومان", "درهم", "دلار", "یورو", "रु", "रुपये", "dolar",
    "bucks", "quid", "rmb", "ksh", "dm", "ffr", "sfr", "hfl", "ƒ", "pta", "ptas", "रुपए",
]  # fmt: skip
# ISO 4217 codes that are also words.
WORDLIKE_CODES = {
    "ALL", "BAM", "BOB", "COP", "CUP", "GEL", "MAD", "MOP", "PEN", "PHP", "RUB", "SOS", "TOP", "TRY",
}  # fmt: skip
# Numbers that are also "this", "work" and "give".
WORDLIKE_NUMBERS = {"이", "일", "दो"}
COUNTERS = ["x", "pc", "pcs", "ea"]

RELATIVE_DAYS = {
    "en": {"day after tomorrow": 2, "day before yesterday": -2, "tonight": 0},
    "fa": {"پس فردا": 2},
}
# Where "tomorrow" is also "morning", the word before it shows that it is not the day.
MORNING_AFTER = ["guten", "am", "heute", "gestern", "jeden", "la", "esta", "cada"]
DATE_JOINERS = ["of", "in", "del", "day of"]
ORDINAL_ENDINGS = ["st", "nd", "rd", "th", "er", "e", "de", "ste", ":a", ":e", "º", "°", "ام", "م"]

# Before a part of the day. They need a time beside them, since "for 2 this evening" has none.
DURING = {
    "en": ["this"],
    "de": ["am", "in der"],
    "fr": ["ce", "cet"],
    "it": ["del", "della"],
    "nl": ["in de"],
}
# These make an hour of the number that follows.
CLOCK = {"it": ["alle ore", "dalle ore"], "sv": ["kl", "kl.", "klockan"], "tr": ["saat"]}
# So do these, with the word for hours, in languages that also use it for "o'clock".
AT = {"es": ["a las"], "fr": ["à", "vers"], "nl": ["om"], "pt": ["às"]}
# Besides CLDR's "Uhr" and 時.
OCLOCK = {"hi": ["बजे"], "zh": ["点", "點"]}
# The minutes that a word adds, before its hour and after it. German's "halb vier" is 3:30.
BEFORE_THE_HOUR = {
    "de": {"halb": -30, "viertel nach": 15, "viertel vor": -15},
    "hi": {"साढ़े": 30, "साढे": 30, "सवा": 15, "पौने": -15},
    "nl": {"half": -30, "kwart over": 15, "kwart voor": -15},
    "sv": {"halv": -30, "kvart över": 15, "kvart i": -15},
}
AFTER_THE_HOUR = {
    "es": {"y media": 30, "y cuarto": 15, "menos cuarto": -15},
    "fr": {"et demi": 30, "et demie": 30, "et quart": 15, "moins le quart": -15},
    "it": {"e mezza": 30, "e mezzo": 30, "e un quarto": 15, "meno un quarto": -15},
    "ja": {"半": 30},
    "ko": {"반": 30},
    "pt": {"e meia": 30},
    "tr": {"buçuk": 30},
    "zh": {"半": 30, "一刻": 15, "三刻": 45},
}
