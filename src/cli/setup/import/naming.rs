//! Converts a spec's names and text to catalog names and text, escaped so that none is interpreted as syntax.

/// `getOrderByID` becomes `get_order_by_id`.
pub fn to_snake_case(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    let mut spaced = String::new();
    for (index, character) in characters.iter().enumerate() {
        let previous = characters[..index].last().copied().unwrap_or(' ');
        let ends_acronym = previous.is_uppercase()
            && characters.get(index + 1).is_some_and(|next_character| next_character.is_lowercase());
        if character.is_uppercase() && (previous.is_lowercase() || previous.is_numeric() || ends_acronym) {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase());
    }
    let words: Vec<&str> = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("_");
    if name.starts_with(char::is_alphabetic) { name } else { format!("n{name}") }
}

/// Returns `name`, with a numeric suffix if `is_taken` is true for it.
pub fn make_unique_name(name: String, is_taken: impl Fn(&str) -> bool) -> String {
    let mut candidate = name.clone();
    for suffix in 2.. {
        if !is_taken(&candidate) {
            break;
        }
        candidate = format!("{name}_{suffix}");
    }
    candidate
}

/// Collapses whitespace and control characters, so that `text` is safe in a comment and in a terminal.
pub fn to_single_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// Removes the characters that the catalog would parse as a placeholder or an environment variable.
pub fn escape_placeholders(text: &str) -> String {
    to_single_line(text).replace(['{', '}', '@'], "")
}

pub fn quote_string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

pub fn format_key(key: &str) -> String {
    let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { key.to_owned() } else { quote_string(key) }
}

/// Formats a TOML inline table. The values in `entries` must already be TOML.
pub fn format_inline_table(entries: &[(&str, String)]) -> String {
    let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{} = {value}", format_key(key))).collect();
    format!("{{ {} }}", entries.join(", "))
}
