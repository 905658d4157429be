//! The text of a file, as editors, shells and clipboards leave it.

use serde::de::IgnoredAny;

use super::{Dialect, SpecError};

/// UTF-8, or the UTF-16 that Windows PowerShell writes.
pub(super) fn decode(file: &[u8], dialect: &Dialect) -> Result<String, SpecError> {
    let Dialect { name, max_bytes, if_too_large, .. } = dialect;
    if file.len() > *max_bytes {
        let message = format!("the {name} is over the limit of {max_bytes} bytes; {if_too_large}");
        return Err(SpecError::whole(message));
    }
    let not_text = || SpecError::whole(format!("this is not UTF-8 text; save the {name} as UTF-8"));
    let line_after = |text: &[u8]| 1 + text.iter().filter(|byte| **byte == b'\n').count();
    let utf16 = |unit: fn([u8; 2]) -> u16| match file.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit))
            .collect::<Result<String, _>>()
            .map_err(|_| not_text()),
        _ => Err(not_text()),
    };
    let text = match file {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes)?,
        _ => str::from_utf8(file)
            .map_err(|error| not_text().on_line(line_after(&file[..error.valid_up_to()])))?
            .to_owned(),
    };
    // A YAML parser may take a NUL for the end of the file, and drop the rest.
    if let Some(at) = text.find('\0') {
        return Err(not_text().on_line(line_after(&text.as_bytes()[..at])));
    }
    Ok(escape_json(text.trim_start_matches('\u{feff}').to_owned()))
}

/// JSON's strings may hold a few characters that YAML takes only as escapes.
fn escape_json(text: String) -> String {
    let is_barred = |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    if !text.contains(is_barred) || serde_json::from_str::<IgnoredAny>(&text).is_err() {
        return text;
    }
    let escape = |c| if is_barred(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// Adds to a parser's error the likely cause, where it is something that came along with a paste.
pub(super) fn explain(text: &str, mut error: SpecError) -> SpecError {
    let cause = text.lines().zip(1..).find_map(|(line, number)| {
        let cause = match line.trim_start_matches([' ', '\t']) {
            line if line.starts_with("```") => "is a Markdown fence: remove it",
            line if line.starts_with("//") => "is a // comment: start it with # instead",
            line if line.starts_with('\u{a0}') || line.contains(":\u{a0}") => {
                "has a no-break space: type an ordinary one"
            }
            _ => return None,
        };
        Some(format!(". Line {number} {cause}"))
    });
    error.message.extend(cause);
    error
}
