//! The engine's built-in system messages, in each supported language.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::ConfigError;

/// The keys of the files in `system_messages/`, and of a workspace's `[sentences.*]` tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SystemMessage {
    Yes,
    No,
    Change,
    More,
    Done,
    Choose,
    NoneOfThese,
    DontKnow,
    Person,
    GoAhead,
    LeaveIt,
    Stop,
    CarryOn,
    SomethingElse,
    Finished,
    Menu,
    WhichRequest,
    OutOfScope,
    Welcome,
    Resuming,
    Stopped,
    ReallyStop,
    Withdrawn,
    TakeYourTime,
    Help,
    Needed,
    OldOption,
    Unreadable,
    NoVoice,
    NotUnderstood,
    TellMeMore,
    SharePhone,
    Unasked,
    Chosen,
    HintPick,
    HintYesNo,
    HintNumber,
    HintMoney,
    HintDate,
    HintTime,
    HintDatetime,
    HintDuration,
    HintEmail,
    HintPhone,
    HintFile,
    HintLocation,
    WholeNumber,
    TooLow,
    TooHigh,
    TooEarly,
    TooLate,
    TooPrecise,
    ConfirmPlainly,
    ConfirmAgain,
    ConfirmExpired,
    DetailsChanged,
    WhichCancel,
    Declined,
    WhichChange,
    NothingToChange,
    TooLateToChange,
    AlreadyDone,
    OfferPerson,
    AskingStaff,
    Reminder,
    WillWrite,
    StillWaiting,
    OptedOut,
    OptedIn,
    Handoff,
    HandoffLater,
    #[serde(rename = "went_wrong")]
    InternalError,
    OutcomeUnknown,
    StillChecking,
    PartlyDone,
    PartlyUnknown,
    TooManyAttempts,
    NotAllowed,
}

pub type SystemMessages = BTreeMap<SystemMessage, String>;

const ENGLISH: &str = include_str!("system_messages/en.toml");
pub(super) const BUILTIN_MESSAGE_FILES: [(&str, &str); 3] =
    [("en", ENGLISH), ("es", include_str!("system_messages/es.toml")), ("pt", include_str!("system_messages/pt.toml"))];

/// Returns the built-in messages for `language`, falling back to English.
pub(super) fn get_builtin_messages(language: &str) -> SystemMessages {
    let file = BUILTIN_MESSAGE_FILES.iter().find(|(code, _)| *code == language).map_or(ENGLISH, |(_, file)| file);
    toml::from_str(file).unwrap_or_default()
}

impl SystemMessage {
    /// Checks that `text` is not blank and uses only the placeholders of the built-in message.
    pub fn validate_override(self, text: &str) -> Result<(), ConfigError> {
        if text.trim().is_empty() {
            return Err(ConfigError::EmptyMessage);
        }
        let builtin_text = get_builtin_messages("en").remove(&self).unwrap_or_default();
        let allowed_placeholders = list_placeholders(&builtin_text);
        match list_placeholders(text).into_iter().find(|placeholder| !allowed_placeholders.contains(placeholder)) {
            Some(placeholder) => Err(ConfigError::UnknownPlaceholder { placeholder: placeholder.into(), builtin_text }),
            None => Ok(()),
        }
    }
}

fn list_placeholders(text: &str) -> Vec<&str> {
    text.split('{').skip(1).filter_map(|remainder| Some(remainder.split_once('}')?.0)).collect()
}

/// Replaces each `{name}` in a single pass, so that a value is never interpreted as a placeholder.
pub(super) fn fill_placeholders(text: &str, values: &[(&str, &str)]) -> String {
    let mut parts = text.split('{');
    let mut output = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        if let Some((name, remainder)) = part.split_once('}')
            && let Some(&(_, value)) = values.iter().find(|(key, _)| *key == name)
        {
            output.extend([value, remainder]);
        } else {
            output.extend(["{", part]);
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_language_has_all_messages_with_same_placeholders() {
        let english = get_builtin_messages("en");
        assert_eq!(english.len(), SystemMessage::NotAllowed as usize + 1);
        for (language, _) in BUILTIN_MESSAGE_FILES {
            let messages = get_builtin_messages(language);
            for (key, text) in &english {
                assert_eq!(list_placeholders(&messages[key]), list_placeholders(text), "{language} {key:?}");
            }
        }
    }

    #[test]
    fn placeholder_syntax_in_value_is_not_expanded() {
        assert_eq!(fill_placeholders("{done} / {rest}", &[("done", "{rest}"), ("rest", "b")]), "{rest} / b");
    }

    #[test]
    fn override_rejects_unknown_placeholders() {
        assert_eq!(SystemMessage::TooLow.validate_override("Minimum: {bound}"), Ok(()));
        assert!(SystemMessage::TooLow.validate_override("Minimum: {min}").unwrap_err().to_string().contains("{min}"));
    }
}
