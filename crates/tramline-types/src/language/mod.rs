//! Localization: the engine's system messages and value formatting in the customer's language.

mod format;
mod locale;
mod registry;
mod system_messages;

pub use format::{TextBuilder, ValueFormatter};
pub use locale::Locale;
pub use registry::{Language, LanguageRegistry};
pub use system_messages::{SystemMessage, SystemMessages};
