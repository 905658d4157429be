//! Free text that is bound for the cluster's log, cut to what the log accepts.

use godwit_events::limits::MAX_TAIL_BYTES;

/// The start of a message.
pub(crate) fn clip(message: impl ToString) -> String {
    let mut text = message.to_string();
    text.truncate(text.floor_char_boundary(MAX_TAIL_BYTES));
    text
}

/// The end of some output, from the start of a line where there is one.
pub(crate) fn tail(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_TAIL_BYTES));
    match text[start..].split_once('\n') {
        Some((_, lines)) if start > 0 && !lines.is_empty() => lines.into(),
        _ => text[start..].into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_fits_the_limit_whatever_its_bytes() {
        assert_eq!(clip("€".repeat(MAX_TAIL_BYTES)).len(), MAX_TAIL_BYTES / 3 * 3);
        assert_eq!(tail(&[0xff; MAX_TAIL_BYTES]).len(), MAX_TAIL_BYTES / 3 * 3);
        assert_eq!(tail(format!("{}\nlast\n", "x".repeat(MAX_TAIL_BYTES)).as_bytes()), "last\n");
        assert_eq!(tail(b"one\ntwo\n"), "one\ntwo\n");
    }
}
