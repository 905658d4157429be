//! Fields that take one of a few words, in any letter case.

use crate::units::ParseError;

/// Declares an enum whose variants are each written as one word. `$tidy` prepares the user's text
/// for comparison, or refuses it.
macro_rules! keywords {
    ($(#[$meta:meta])* $type:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        keywords!($(#[$meta])* $type { $($(#[$doc])* $variant = $word,)+ } read by Ok);
    };
    (
        $(#[$meta:meta])* $type:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }
        read by $tidy:expr
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $(#[$meta])*
        pub enum $type {
            $($(#[$doc])* $variant,)+
        }

        impl $type {
            const WORDS: &[(&str, Self)] = &[$(($word, Self::$variant)),+];
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)+
                })
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::units::ParseError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $tidy(text.trim()).and_then(|word| $crate::spec::keyword::choose(word, Self::WORDS))
            }
        }

        $crate::spec::forms::text_serde!($type);
    };
}
pub(crate) use keywords;

/// Implements `JsonSchema` for an enum that `keywords!` declared.
macro_rules! keyword_schema {
    ($type:ident) => {
        $crate::units::text::inline_schema!($type, {
            "enum": $type::WORDS.iter().map(|(word, _)| word).collect::<Vec<_>>(),
        });
    };
}
pub(crate) use keyword_schema;

pub(crate) fn choose<T: Copy>(text: &str, words: &[(&str, T)]) -> Result<T, ParseError> {
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let words: Vec<&str> = words.iter().map(|(word, _)| *word).collect();
        ParseError::new(text, format!("is not a choice here; write one of: {}", words.join(", ")))
    })
}
