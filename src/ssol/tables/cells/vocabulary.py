"""What the names of columns suggest. A name is only ever a hint: the cells must bear it out."""

from collections.abc import Set

from ssol.tables.raw import words


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TIME = _set("time date datetime timestamp ts ds dt epoch unix unixtime datum zeit zeitstempel uhrzeit fecha 日期 时间")
PERIOD = _set("period day month week quarter year yyyymm yyyymmdd yearmonth step t")
SECONDARY_TIME = _set("to end bis ende until stop updated modified exported loaded")
COUNTER = _set("no nr num number n id idx index row rownum record rec seq sequence line obs counter sample entry")
ID = _set("id item series location station site store shop sku product sensor device meter symbol ticker name key")
SOURCE = _set("entity sensor device meter station series symbol ticker metric measurement variable parameter topic")
DOCUMENT = _set("order invoice receipt ticket transaction booking bestell auftrags rechnungs beleg commande pedido")
SPAN = _set("elapsed since time seconds secs minutes hours days julian jd mjd ordinal")
PARTS = {
    "year": _set("year yr yyyy yy jahr año ano année annee anno 年"),
    "month": _set("month mon mo mm mnth monat mes mois mese 月"),
    "quarter": _set("quarter qtr quartal trimestre"),
    "week": _set("week wk kw woche kalenderwoche weekofyear epiweek semana semaine settimana 周 週"),
    "day": _set("day dd dy tag día dia jour giorno dayofmonth 日"),
    "dayofyear": _set("doy dayofyear yday"),
    "hour": _set("hour hr hh stunde hora heure ora he hourending hourofday"),
    "minute": _set("minute min mn mi minuto"),
    "second": _set("second sec ss sekunde"),
    "weekday": _set("weekday dow dayofweek"),
}
WEEKS = PARTS["week"] | _set("yearweek yyyyww")
# Beside a number, as in H7 or "week 12".
STEP_WORDS = _set("h d w m q period interval sp uhr 時").union(
    *(PARTS[part] for part in ("month", "quarter", "week", "day", "hour"))
) | {"hour ending"}


def suggests(name: str, vocabulary: Set[str]) -> bool:
    return not vocabulary.isdisjoint(words(name))


def part_named(name: str) -> str | None:
    """The part of a date that a column is named for."""
    word = "".join(words(name))
    return next((part for part, names in PARTS.items() if word in names), None)
