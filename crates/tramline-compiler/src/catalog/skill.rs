//! Parses one `[skill.name]` section: the inputs that procedures pass to a learned skill, and the results that they
//! use.

use tramline_types::value::ValueType;

use super::{parser::CatalogParser, toml_tree::TomlEntry, types::TypeDeclarations};
use crate::type_rules::to_visible_type;

/// A skill's declared signature. The skill itself is in the store, and is validated against this when a run reaches it.
#[derive(Clone, Debug)]
pub struct DeclaredSkill {
    pub inputs: Vec<(String, ValueType)>,
    /// A subset of the skill's bindings.
    pub returns: Vec<(String, ValueType)>,
}

/// Returns `None` after reporting an error.
pub fn parse_skill(
    parser: &mut CatalogParser,
    declarations: &TypeDeclarations,
    entry: &TomlEntry,
) -> Option<DeclaredSkill> {
    let initial_error_count = parser.error_count();
    parser.validate_keys(entry, &["inputs", "returns"]);
    let [inputs, returns] = ["inputs", "returns"].map(|key| {
        let entries = parser.list_named_entries(entry.get(key)).into_iter();
        entries
            .filter_map(|(name, type_entry)| {
                Some((name, to_visible_type(&declarations.parse_item_type(parser, type_entry)?)))
            })
            .collect()
    });
    (parser.error_count() == initial_error_count).then_some(DeclaredSkill { inputs, returns })
}
