//! Word classes. Each is a list of words and phrases in the files under `words/`.

use std::ops::BitOr;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WordClass {
    /// Function words, which have no meaning on their own.
    Filler,
    Polite,
    /// Identifies the language of a message, and does not occur in names or addresses.
    LanguageMarker,
    /// A full stop after an abbreviation does not end the sentence.
    Abbreviation,

    Yes,
    /// Agreement, unless negated: "correct".
    Approve,
    /// May accompany a yes without changing its meaning.
    YesFiller,
    /// May end a yes, but starts a different statement if more words follow: "I want to".
    Trailing,
    /// May occur in a reply that repeats the confirmation.
    EchoFiller,
    /// Answers an ordinary question, but does not confirm a write: "it did".
    Affirm,
    No,
    Not,
    /// May accompany a no without changing its meaning.
    NoFiller,
    /// Resembles a yes or a no, but may be neither.
    Doubt,
    /// Negating words other than `No` and `Not`.
    Negation,
    But,
    Or,
    And,
    /// Separates two requests.
    Conjunction,
    /// Has another meaning when more words follow: "si" is also "if".
    Ambiguous,
    /// Contains a negation or a vague word, but does not function as one.
    Idiom,
    /// Starts a question.
    QuestionOpener,
    /// Starts a request that is phrased as a question.
    RequestOpener,

    /// May surround any control intent.
    ControlFiller,
    /// May surround a handoff request.
    HandoffFiller,
    Stop,
    Handoff,
    Back,
    Repeat,
    Wait,
    Options,
    Refuse,
    DontKnow,
    NoneOfThese,
    Change,
    More,
    Done,
    Help,
    Greeting,
    Thanks,
    /// Precedes a correction.
    CorrectionMarker,
    /// Follows a correction.
    Instead,
    Unwanted,
    /// Turns a request for something into a different request about it: "cancel".
    Reversal,

    /// Makes the adjacent value a bound or a fraction rather than an exact value.
    Vague,
    /// Makes a count incomplete: "me and two friends".
    Plus,
    /// "One", where it may also be a pronoun.
    Pronoun,
    /// "One", where it may also be an article.
    Article,
    Determiner,
    CountNoun,
    /// The following number is an identifier, not a count.
    Identifier,
    /// An ordinary word in this language and a number in another.
    FalseFriend,
    NotNumber,
    Minus,
    OrdinalSuffix,
    Last,
    Position,
    All,
    Both,
    /// Too generic to distinguish options.
    Generic,
    Range,

    At,
    Oclock,
    /// Follows the hour in a time of day, as in "15h30".
    Hours,
    PastHour,
    ToHour,
    HourAnd,
    HourLess,
    Of,
    The,
    On,
    /// Makes a plain number a day of the month.
    DayMarker,
    In,
    Ago,
    /// "Ago", in languages where it precedes the duration.
    AgoPrefix,
    FromNow,
    From,
    For,
    /// Marks a date as being in the past.
    PastTense,
    /// If unconsumed, indicates that a date was only partly parsed.
    Calendar,
    NotMonth,
    IndefiniteArticle,
    AndAHalf,
    Currency,

    // Each of the remaining classes associates a number with its phrases.
    /// `Cardinal` and `Ordinal` contain only the spellings that text2num does not recognize.
    Cardinal,
    Ordinal,
    Scale,
    Month,
    /// 1 is Monday.
    Weekday,
    /// The offset in days from today.
    DayOffset,
    /// Last, this or next, as -1, 0 or 1. `WeekOffset`, `MonthOffset` and `YearOffset` use the same values.
    WeekdayOffset,
    WeekOffset,
    MonthOffset,
    YearOffset,
    /// The hours to add.
    Meridiem,
    /// A part of the day, represented by a typical hour: 9, 15 or 21.
    DayPart,
    /// A part of the day that marks the preceding number as an hour.
    HourPart,
    NamedHour,
    /// Minutes to add to the hour that follows.
    BeforeHour,
    /// Minutes to add to the preceding hour.
    AfterHour,
    /// A complete duration, in seconds.
    FixedDuration,
    /// Duration units, with their size.
    Seconds,
    Months,
}

/// Bit flags rather than a `FixedBitSet`, because sets are built in constants and on every lookup without allocating.
#[derive(Clone, Copy, Debug, Default)]
pub struct WordClassSet(u128);

impl WordClassSet {
    pub const fn from_slice(mut classes: &[WordClass]) -> Self {
        let mut bits = 0;
        while let [class, remainder @ ..] = classes {
            bits |= 1 << *class as u32;
            classes = remainder;
        }
        Self(bits)
    }

    pub fn intersects(self, other: impl Into<WordClassSet>) -> bool {
        self.0 & other.into().0 != 0
    }
}

impl From<WordClass> for WordClassSet {
    fn from(class: WordClass) -> Self {
        Self(1 << class as u32)
    }
}

impl<T: Into<WordClassSet>> BitOr<T> for WordClassSet {
    type Output = WordClassSet;

    fn bitor(self, other: T) -> WordClassSet {
        WordClassSet(self.0 | other.into().0)
    }
}

impl<T: Into<WordClassSet>> BitOr<T> for WordClass {
    type Output = WordClassSet;

    fn bitor(self, other: T) -> WordClassSet {
        WordClassSet::from(self) | other
    }
}
