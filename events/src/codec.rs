//! Encodings: versioned binary for what Godwit alone reads, bounded JSON for messages.
//!
//! This is the only module that names bincode.

use std::ops::Deref;
use std::sync::Arc;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use crate::limits::MAX_NESTING;

/// The first byte of everything that [`encode`] writes.
const FORMAT_VERSION: u8 = 1;

/// Bytes that are not what they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", field.as_ref().map(|field| format!("{field}: ")).unwrap_or_default())]
pub struct DecodeError {
    /// The path of the field at fault, where there is one.
    pub field: Option<String>,
    pub message: String,
}

impl DecodeError {
    fn new(message: impl Into<String>) -> Self {
        Self { field: None, message: message.into() }
    }
}

/// Encodes one of Godwit's own types.
///
/// # Panics
/// If the type uses a serde attribute that a positional format cannot express.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = vec![FORMAT_VERSION];
    bincode::serde::encode_into_std_write(value, &mut bytes, bincode::config::standard())
        .expect("stored types have a positional encoding");
    bytes
}

/// The inverse of [`encode`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    Decoder::new(bytes)?.last()
}

/// Reads what [`encode`] wrote one value at a time. A tuple is its fields in order, and a list is
/// its length as a `u64` and then its items.
pub struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        match bytes.split_first() {
            Some((&FORMAT_VERSION, body)) => Ok(Self(body)),
            Some((version, _)) => Err(DecodeError::new(format!(
                "format version {version} is unknown to this release, which reads \
                 {FORMAT_VERSION}; upgrade Godwit"
            ))),
            None => Err(DecodeError::new("there are no bytes to decode")),
        }
    }

    /// A length that is beyond the input is refused before it is allocated.
    pub fn read<T: DeserializeOwned>(&mut self) -> Result<T, DecodeError> {
        // The limit is a type parameter, so choose among a few by the size of the input. It counts
        // decoded sizes, in which one byte can stand for a 16-byte integer.
        match self.0.len() {
            0..0x10_0000 => self.read_within::<T, { 16 << 20 }>(),
            0x10_0000..0x400_0000 => self.read_within::<T, { 1 << 30 }>(),
            _ => self.read_within::<T, { 1 << 36 }>(),
        }
    }

    /// Refuses any bytes after it.
    pub fn last<T: DeserializeOwned>(mut self) -> Result<T, DecodeError> {
        let value = self.read()?;
        match self.0.len() {
            0 => Ok(value),
            stray => Err(DecodeError::new(format!("{stray} stray bytes"))),
        }
    }

    fn read_within<T: DeserializeOwned, const LIMIT: usize>(&mut self) -> Result<T, DecodeError> {
        let config = bincode::config::standard().with_limit::<LIMIT>();
        let (value, used) = bincode::serde::decode_from_slice(self.0, config)
            .map_err(|error| DecodeError::new(error.to_string()))?;
        self.0 = &self.0[used..];
        Ok(value)
    }
}

/// Encodes a message.
///
/// # Panics
/// If the type has a map whose keys are not text.
pub fn to_json<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    serde_json::to_vec(value).expect("messages have a JSON form")
}

/// Decodes a message from outside, naming the field at fault.
pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    // A message wraps a job spec in a few levels of its own.
    if nests_deeper_than(bytes, 2 * MAX_NESTING) {
        return Err(DecodeError::new(format!(
            "the message nests more than {} levels deep",
            2 * MAX_NESTING
        )));
    }
    // Tracking the path costs time, so only a message known to be bad pays for it.
    serde_json::from_slice(bytes).map_err(|error| {
        let mut reader = serde_json::Deserializer::from_slice(bytes);
        let path = serde_path_to_error::deserialize::<_, T>(&mut reader).err();
        let field = path.map(|error| error.path().to_string()).filter(|p| p != "." && p != "?");
        DecodeError { field: field.map(printable), message: printable(error.to_string()) }
    })
}

/// An error repeats the sender's keys, and ends up in logs and on terminals.
fn printable(text: String) -> String {
    text.chars().take(500).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}

fn nests_deeper_than(json: &[u8], limit: usize) -> bool {
    // Counting is many times quicker than following quotes, and settles most messages.
    let openings = |run: &[u8]| run.iter().map(|b| u8::from(matches!(b, b'[' | b'{'))).sum::<u8>();
    if json.chunks(128).map(|run| usize::from(openings(run))).sum::<usize>() <= limit {
        return false;
    }
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    json.iter().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if quoted => escaped = true,
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limit
    })
}

/// A shared value that is stored as JSON text inside the binary format, so that it can gain fields.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Json<T>(pub Arc<T>);

impl<T> Clone for Json<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> From<T> for Json<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.0.serialize(serializer)
        } else {
            serializer.serialize_str(&serde_json::to_string(&*self.0).map_err(ser::Error::custom)?)
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = if deserializer.is_human_readable() {
            T::deserialize(deserializer)?
        } else {
            serde_json::from_str(&String::deserialize(deserializer)?).map_err(de::Error::custom)?
        };
        Ok(value.into())
    }
}

/// Bytes as base64 text, for `#[serde(with)]`.
pub(crate) mod base64_text {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(crate) fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(from)?).map_err(de::Error::custom)
    }
}
