"""Lists the functions that a query may call. Each computes its result from its arguments, or from the clock.

Before adding one, check that it takes no name of a table, file, setting, dictionary or other function, and that no
table function has its name. One that takes a time zone belongs in `_ZONED`.
Leave out one whose time grows with the square of its input, such as `hasAll`, since ClickHouse checks the time
limit only between two calls.
"""

import re


def _names(text: str) -> frozenset[str]:
    """Return the names in lower case, since ClickHouse takes many in any case."""
    return frozenset(text.lower().split())


MEMBERSHIP = _names("in notIn")
"""ClickHouse reads a name in their second argument as a table."""

HIGHER_ORDER = _names("""
    arrayAll arrayAvg arrayCount arrayCumSum arrayExists arrayFilter arrayFirst arrayFirstIndex arrayFirstOrNull
    arrayLast arrayLastOrNull arrayMap arrayMax arrayMin arrayReverseSort arraySort arraySum mapApply mapExists
    mapFilter mapSort arrayCompact arrayDifference
""")
"""ClickHouse reads a name in the first of their several arguments as a function."""

_AGGREGATES = _names("""
    any anyLast argMax argMin avg avgWeighted corr count covarPop covarSamp groupArray groupArraySorted groupUniqArray
    histogram max median medianExact min quantile quantileExact quantileExactHigh quantileExactInclusive
    quantileExactLow quantileTDigest quantiles quantilesExact simpleLinearRegression stddevPop stddevSamp sum
    topK uniq uniqCombined uniqExact varPop varSamp
""")
_COMBINATORS = re.compile("(?:array|distinct|if|map|ordefault|ornull)$")

CASTS = _names("CAST _CAST accurateCastOrNull")
"""Their second argument is a type, which may name a time zone."""

_ZONED = {
    0: "now now64 current_timestamp",
    1: """
        toString date toDate toDateOrNull toDateTime toDateTime64 toTimeZone
        parseDateTimeBestEffort parseDateTimeBestEffortOrNull parseDateTime64BestEffort
        toUnixTimestamp toUnixTimestamp64Milli toUnixTimestamp64Micro fromUnixTimestamp64Milli
        toYear toQuarter toMonth toWeek toISOWeek toYearWeek toDayOfYear toDayOfMonth toDayOfWeek toHour toMinute
        toSecond toYYYYMM toYYYYMMDD year month day hour minute
        toStartOfYear toStartOfQuarter toStartOfMonth toStartOfWeek toStartOfDay toStartOfHour toStartOfFifteenMinutes
        toMonday toStartOfTenMinutes toStartOfFiveMinutes toStartOfMinute toStartOfSecond
    """,
    2: """
        fromUnixTimestamp
        formatDateTime dateTrunc date_trunc dateName toStartOfInterval addMonths addWeeks addDays addHours addMinutes
        addSeconds subtractMonths subtractWeeks subtractDays subtractHours subtractMinutes subtractSeconds
    """,
    3: "age dateDiff date_diff",
}
FIRST_ZONE_ARGUMENT = {name: place for place, names in _ZONED.items() for name in _names(names)}
"""The functions that may take a time zone, each with the first place, from 0, at which one may stand."""

_PLAIN = _names("""
    and or not xor equals notEquals less lessOrEquals greater greaterOrEquals isDistinctFrom isNotDistinctFrom exists
    if multiIf caseWithExpression transform coalesce ifNull nullIf isNull isNotNull assumeNotNull toNullable lambda
    greatest least grouping

    plus minus multiply divide intDiv intDivOrZero modulo mod negate abs sign round roundBankers roundDown floor ceil
    ceiling trunc sqrt cbrt pow power exp exp2 exp10 log ln log2 log10 erf pi isNaN isFinite ifNotFinite widthBucket
    bitAnd bitOr bitTest cityHash64 sipHash64 rand

    cume_dist dense_rank first_value lag lagInFrame last_value lead leadInFrame nth_value ntile percent_rank rank
    row_number

    toTypeName toBool toDecimal64 toFloat32 toFloat64 toFloat64OrNull
    toFloat64OrZero toInt8 toInt16 toInt32 toInt64 toInt64OrNull toInt64OrZero toUInt8 toUInt16 toUInt32 toUInt64
    toUInt64OrNull toUInt64OrZero

    today yesterday current_date toIntervalYear toIntervalQuarter toIntervalMonth toIntervalWeek toIntervalDay
    toIntervalHour toIntervalMinute toIntervalSecond toIntervalMillisecond

    length lengthUTF8 char_length empty notEmpty lower upper lowerUTF8 upperUTF8 concat concatWithSeparator concat_ws
    substring substr substringUTF8 substringIndex left right leftUTF8 rightUTF8 trim trimBoth trimLeft trimRight ltrim
    rtrim startsWith endsWith like notLike ilike notILike match extract extractAll position positionUTF8
    positionCaseInsensitive positionCaseInsensitiveUTF8 replace replaceOne replaceAll replaceRegexpOne replaceRegexpAll
    splitByChar splitByString hex bar formatReadableQuantity formatReadableTimeDelta
    toJSONString isValidJSON JSONHas JSONExtractString JSONExtractInt JSONExtractFloat JSONExtractBool JSONExtractRaw

    array arrayElement arrayJoin has indexOf countEqual arrayConcat arrayDistinct
    arrayEnumerate arrayFlatten arrayIntersect arrayReverse arraySlice arrayStringConcat arrayUniq arrayZip
    tuple tupleElement map mapContains mapContainsKey mapFromArrays mapKeys mapValues
""")
_ORDINARY = _PLAIN | CASTS | frozenset(FIRST_ZONE_ARGUMENT)


def collects_rows(function: str) -> bool:
    """Return whether an allowed function is an aggregate whose result grows with the number of rows."""
    name = function.lower()
    is_aggregate = name not in _ORDINARY and name not in HIGHER_ORDER
    return is_aggregate and (name.startswith(("grouparray", "groupuniqarray", "topk")) or "map" in name)


def is_allowed(function: str) -> bool:
    name = function.lower()
    if name in _ORDINARY or name in MEMBERSHIP or name in HIGHER_ORDER:
        return True
    while name not in _AGGREGATES:
        name, found = _COMBINATORS.subn("", name)
        if not found:
            return False
    return True
