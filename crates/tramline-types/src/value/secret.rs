//! Text that only inline code and actions may read.

use std::{
    fmt,
    hash::{Hash, Hasher},
};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

/// Masked in `Debug` output and zeroed on drop. It serializes, compares and hashes as its text, because the stored state
/// of a paused run contains both the text and hashes of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret(#[serde(serialize_with = "serialize_exposed")] SecretString);

impl Secret {
    /// The replacement for a secret in any output that people or models can read.
    pub const MASK: &'static str = "••••";

    pub fn new(text: impl Into<String>) -> Self {
        Self(SecretString::from(text.into()))
    }

    pub fn expose_secret(&self) -> &str {
        self.0.expose_secret()
    }
}

fn serialize_exposed<S: Serializer>(secret: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose_secret())
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::MASK)
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose_secret() == other.expose_secret()
    }
}

impl Eq for Secret {}

impl Hash for Secret {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expose_secret().hash(state);
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, RandomState};

    use super::*;

    #[test]
    fn serializes_and_hashes_as_text_but_debug_output_is_masked() {
        let secret = Secret::new("4821");
        assert_eq!(serde_json::to_string(&secret).unwrap(), r#""4821""#);
        assert_eq!(serde_json::from_str::<Secret>(r#""4821""#).unwrap(), secret);
        assert_ne!(secret, Secret::new("4822"));
        let hasher = RandomState::new();
        assert_eq!(hasher.hash_one(&secret), hasher.hash_one(String::from("4821")));
        assert_eq!(format!("{secret:?}"), Secret::MASK);
    }
}
