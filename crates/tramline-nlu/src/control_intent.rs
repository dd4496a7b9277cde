//! Control intents: messages that direct the conversation instead of answering a question.

use super::{
    tokenized_text::{PhraseMatch, Segment, TokenizedText},
    word_class::{WordClass, WordClassSet},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControlIntent {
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
    /// The next page of options.
    More,
    Done,
    Help,
    Greeting,
    Thanks,
}

struct IntentRule {
    intent: ControlIntent,
    class: WordClass,
    /// The classes of other intents that may occur in the same message, as "wait" does in "wait, go back".
    compatible_classes: &'static [WordClass],
}

/// In order of precedence.
const INTENT_RULES: [IntentRule; 15] = [
    IntentRule {
        intent: ControlIntent::Handoff,
        class: WordClass::Handoff,
        compatible_classes: &[
            WordClass::Wait,
            WordClass::Help,
            WordClass::Stop,
            WordClass::Repeat,
            WordClass::DontKnow,
        ],
    },
    IntentRule { intent: ControlIntent::Stop, class: WordClass::Stop, compatible_classes: &[WordClass::Wait] },
    IntentRule { intent: ControlIntent::Back, class: WordClass::Back, compatible_classes: &[WordClass::Wait] },
    IntentRule { intent: ControlIntent::Change, class: WordClass::Change, compatible_classes: &[WordClass::Wait] },
    IntentRule {
        intent: ControlIntent::Options,
        class: WordClass::Options,
        compatible_classes: &[WordClass::Wait, WordClass::Repeat, WordClass::DontKnow],
    },
    IntentRule { intent: ControlIntent::Repeat, class: WordClass::Repeat, compatible_classes: &[WordClass::Wait] },
    IntentRule { intent: ControlIntent::Refuse, class: WordClass::Refuse, compatible_classes: &[] },
    IntentRule { intent: ControlIntent::DontKnow, class: WordClass::DontKnow, compatible_classes: &[] },
    IntentRule { intent: ControlIntent::NoneOfThese, class: WordClass::NoneOfThese, compatible_classes: &[] },
    IntentRule { intent: ControlIntent::More, class: WordClass::More, compatible_classes: &[] },
    IntentRule { intent: ControlIntent::Done, class: WordClass::Done, compatible_classes: &[] },
    IntentRule { intent: ControlIntent::Help, class: WordClass::Help, compatible_classes: &[] },
    IntentRule { intent: ControlIntent::Wait, class: WordClass::Wait, compatible_classes: &[] },
    IntentRule { intent: ControlIntent::Thanks, class: WordClass::Thanks, compatible_classes: &[] },
    IntentRule { intent: ControlIntent::Greeting, class: WordClass::Greeting, compatible_classes: &[] },
];

const SURROUNDING_CLASSES: WordClassSet =
    WordClassSet::from_slice(&[WordClass::Polite, WordClass::ControlFiller, WordClass::Greeting, WordClass::Thanks]);

/// Returns the control intent of `text`, if it contains nothing else besides polite words.
pub fn parse_control_intent(text: &str) -> Option<ControlIntent> {
    let text = TokenizedText::new(text);
    let mut known_classes = SURROUNDING_CLASSES | WordClass::HandoffFiller | WordClass::No;
    for rule in &INTENT_RULES {
        known_classes = known_classes | rule.class;
    }
    let phrases: Vec<PhraseMatch> =
        text.iter_segments(0..text.len(), known_classes).map(Segment::into_phrase).collect::<Option<_>>()?;
    INTENT_RULES.iter().find(|rule| rule.is_match(&text, &phrases)).map(|rule| rule.intent)
}

impl IntentRule {
    fn is_match(&self, text: &TokenizedText, phrases: &[PhraseMatch]) -> bool {
        let surrounding_classes = match self.intent {
            ControlIntent::Handoff => SURROUNDING_CLASSES | WordClass::HandoffFiller,
            ControlIntent::Thanks | ControlIntent::Greeting => {
                WordClass::Polite | WordClass::Greeting | WordClass::Approve
            }
            _ => SURROUNDING_CLASSES,
        };
        let allowed_classes = surrounding_classes | WordClassSet::from_slice(self.compatible_classes) | self.class;
        // "No, stop" means stop, whereas the Spanish "no pare" means the opposite.
        let is_interjection = |phrase: &PhraseMatch| {
            phrase.has_class(WordClass::No)
                && phrase.start == 0
                && text.is_boundary(phrase.end)
                && !matches!(self.intent, ControlIntent::Thanks | ControlIntent::Greeting | ControlIntent::Wait)
        };
        phrases.iter().any(|phrase| phrase.has_class(self.class))
            && phrases.iter().all(|phrase| phrase.has_class(allowed_classes) || is_interjection(phrase))
    }
}
