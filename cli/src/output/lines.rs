//! Whole lines from bytes that arrive in any pieces.

/// A line that never ends is cut here, so that it cannot fill the memory.
const LONGEST_LINE: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// The lines that `bytes` complete, each with its newline unless it was cut.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend(piece);
            if piece.ends_with(b"\n") {
                lines.push(std::mem::take(&mut self.unfinished));
            } else if self.unfinished.len() > LONGEST_LINE {
                let rest = self.unfinished.split_off(last_character(&self.unfinished));
                lines.push(std::mem::replace(&mut self.unfinished, rest));
            }
        }
        lines
    }

    /// A last line that has no newline.
    pub(super) fn finish(self) -> Option<Vec<u8>> {
        Some(self.unfinished).filter(|line| !line.is_empty())
    }
}

/// Where the last UTF-8 character starts. It may be incomplete, so a cut goes before it.
fn last_character(bytes: &[u8]) -> usize {
    let continuing = bytes.iter().rev().take(3).take_while(|byte| **byte >> 6 == 0b10).count();
    bytes.len() - continuing - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_held_until_it_is_whole() {
        let mut lines = Lines::default();
        assert!(lines.push(b"on").is_empty());
        assert_eq!(lines.push(b"e\n\ntw"), [b"one\n".to_vec(), b"\n".to_vec()]);
        assert_eq!(lines.finish(), Some(b"tw".to_vec()));
    }

    #[test]
    fn a_line_that_never_ends_is_cut_between_characters() {
        let text = "語".repeat(LONGEST_LINE);
        let mut lines = Lines::default();
        let mut cut: Vec<_> = text.as_bytes().chunks(1000).flat_map(|b| lines.push(b)).collect();
        cut.extend(lines.finish());
        assert!(cut.iter().all(|line| line.len() < LONGEST_LINE + 1000));
        let cut: String = cut.into_iter().map(|line| String::from_utf8(line).unwrap()).collect();
        assert_eq!(cut, text);
    }
}
