//! A place in a distributed trace, as W3C Trace Context writes it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A `traceparent`: the trace, and the span under which further work belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent {
    pub trace: [u8; 16],
    pub span: [u8; 8],
    /// Whether that span is being recorded.
    pub sampled: bool,
}

impl TraceParent {
    /// The 32 digits that a tracing system finds the trace by.
    pub fn trace_id(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.trace))
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (span, flags) = (u64::from_be_bytes(self.span), u8::from(self.sampled));
        write!(f, "00-{}-{span:016x}-{flags:02x}", self.trace_id())
    }
}

impl FromStr for TraceParent {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const SHAPE: &str = "is not 00-TRACE-SPAN-FLAGS, with 32, 16 and 2 hexadecimal digits";
        let mut fields = text.trim().splitn(5, '-');
        let mut next = |digits: usize| {
            let is_hex = |f: &&str| f.len() == digits && f.bytes().all(|b| b.is_ascii_hexdigit());
            let field = fields.next().filter(is_hex);
            field.and_then(|field| u128::from_str_radix(field, 16).ok()).ok_or(SHAPE)
        };
        let (version, trace, span, flags) = (next(2)?, next(32)?, next(16)?, next(2)?);
        // A later version may add fields, and is read as far as this one goes.
        if version == 0xff || (version == 0 && fields.next().is_some()) {
            return Err(SHAPE);
        }
        if trace == 0 || span == 0 {
            return Err("has an id that is all zeros");
        }
        let (trace, span) = (trace.to_be_bytes(), (span as u64).to_be_bytes());
        Ok(Self { trace, span, sampled: flags & 1 == 1 })
    }
}

impl Serialize for TraceParent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            (self.trace, self.span, self.sampled).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for TraceParent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            let (trace, span, sampled) = Deserialize::deserialize(deserializer)?;
            Ok(Self { trace, span, sampled })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::TraceParent;

    const IDS: &str = "0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7";

    fn read(text: &str) -> Option<String> {
        text.parse::<TraceParent>().ok().map(|parent| parent.to_string())
    }

    #[test]
    fn case_spaces_unknown_flags_and_later_versions_are_read() {
        let sampled = Some(format!("00-{IDS}-01"));
        assert_eq!(read(&format!(" 00-{}-03\r\n", IDS.to_uppercase())), sampled);
        assert_eq!(read(&format!("cc-{IDS}-01-more-to-come")), sampled);
        assert_eq!(read(&format!("00-{IDS}-02")), Some(format!("00-{IDS}-00")));
    }

    #[test]
    fn what_the_standard_forbids_is_refused() {
        let zeros = format!("00-{:032}-00f067aa0ba902b7-01", 0);
        let framed = ["ff-#-01", "00-#-01-more", "00-#", "00-#-+1", "00-#0-01", "é-#-01", ""];
        for text in framed.map(|frame| frame.replace('#', IDS)).iter().chain([&zeros]) {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
