//! Launchers copy their whole environment into each worker's command line. That would give a worker
//! the GPUs and folders of rank 0, and send the job's secrets over the bus.

/// Turns each word `NAME=VALUE` into `NAME="$NAME"` if that is the value which `here` gives.
pub(super) fn leave_to_the_node(script: &str, here: impl Fn(&str) -> Option<String>) -> String {
    let (mut changed, mut rest) = (String::new(), script);
    while let Some(first) = rest.chars().next() {
        let (length, word) = first_word(rest);
        let (raw, after) = rest.split_at(length.max(first.len_utf8()));
        match word.split_once('=') {
            Some((name, value))
                if raw.starts_with(name) && here(name).is_some_and(|own| own == value) =>
            {
                changed += &format!("{name}=\"${name}\"");
            }
            _ => changed += raw,
        }
        rest = after;
    }
    changed
}

/// Its length as written, and its text without quotes.
fn first_word(script: &str) -> (usize, String) {
    let (mut word, mut quote, mut letters) = (String::new(), None, script.char_indices());
    while let Some((at, letter)) = letters.next() {
        match (quote, letter) {
            (None, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>') => {
                return (at, word);
            }
            (None, '\'' | '"') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            (None | Some('"'), '\\') => word.extend(letters.next().map(|(_, escaped)| escaped)),
            _ => word.push(letter),
        }
    }
    (script.len(), word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_with_the_launchers_own_value_change() {
        let here = |name: &str| match name {
            "GPU" => Some("a,b".into()),
            "TOKEN" => Some("it's é; x".into()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        let cases = [
            ("cd /w >x; GPU=a,b LR=1 run", r#"cd /w >x; GPU="$GPU" LR=1 run"#),
            (r#"export TOKEN='it'"'"'s é; x';run"#, r#"export TOKEN="$TOKEN";run"#),
            ("EMPTY='' run", r#"EMPTY="$EMPTY" run"#),
        ];
        for (script, expected) in cases {
            assert_eq!(leave_to_the_node(script, here), expected);
        }
        for script in ["GPU=a run", "MY_GPU=a,b", "echo 'x GPU=a,b y' \"GPU=a,b\"", "echo 'open \\"]
        {
            assert_eq!(leave_to_the_node(script, here), script);
        }
    }
}
