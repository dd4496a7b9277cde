//! Normalizes TOML from a word processor: curly quotes around text, and no-break spaces between words.

const DOUBLE_QUOTES: [char; 3] = ['"', '“', '”'];
const SINGLE_QUOTES: [char; 3] = ['\'', '‘', '’'];

/// Preserves every byte offset by padding outside the quotes, so that diagnostics point into the file as saved.
pub fn normalize_quotes(text: &str) -> String {
    let mut output = String::with_capacity(text.len());
    let mut remainder = text;
    while let Some(first) = remainder.chars().next() {
        let consumed_length = if let Some(quote_set) =
            [DOUBLE_QUOTES, SINGLE_QUOTES].iter().find(|quote_set| quote_set.contains(&first))
        {
            copy_quoted_text(remainder, quote_set, &mut output)
        } else if first == '#' {
            let comment = remainder.split('\n').next().unwrap_or(remainder);
            output.push_str(comment);
            comment.len()
        } else if matches!(first, '\u{a0}' | '\u{202f}' | '\u{feff}') {
            output.push_str(&" ".repeat(first.len_utf8()));
            first.len_utf8()
        } else {
            output.push(first);
            first.len_utf8()
        };
        remainder = &remainder[consumed_length..];
    }
    output
}

/// Appends the quoted text that `text` starts with to `output`, and returns its length.
fn copy_quoted_text(text: &str, quote_set: &[char; 3], output: &mut String) -> usize {
    // Inside straight quotes, curly quotes are literal text.
    let delimiters = if text.starts_with(quote_set[0]) { &quote_set[..1] } else { &quote_set[..] };
    let match_delimiters = |text: &str, delimiter_count: usize| {
        let suffix = (0..delimiter_count).try_fold(text, |remainder, _| remainder.strip_prefix(delimiters))?;
        Some(text.len() - suffix.len())
    };
    let delimiter_count = if match_delimiters(text, 3).is_some() { 3 } else { 1 };
    let start = match_delimiters(text, delimiter_count).unwrap_or(1);
    let mut end_offset = text.len();
    let mut closing_length = 0;
    let mut characters = text[start..].char_indices().map(|(offset, character)| (start + offset, character));
    while let Some((offset, character)) = characters.next() {
        if character == '\\' && *quote_set == DOUBLE_QUOTES {
            characters.next();
        } else if character == '\n' && delimiter_count == 1 {
            end_offset = offset;
            break;
        } else if let Some(length) = match_delimiters(&text[offset..], delimiter_count)
            && (delimiter_count == 1 || match_delimiters(&text[offset..], 4).is_none())
        {
            end_offset = offset;
            closing_length = length;
            break;
        }
    }

    let mark = quote_set[0].to_string().repeat(delimiter_count);
    output.push_str(&format!("{mark:>start$}{}", &text[start..end_offset]));
    if closing_length > 0 {
        output.push_str(&format!("{mark:<closing_length$}"));
    }
    end_offset + closing_length
}
