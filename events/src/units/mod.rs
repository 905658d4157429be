//! Quantities as people write them: bytes, CPUs, GPUs and lengths of time.
//!
//! Each is a whole number of its smallest unit, parsed without floating point, so that every
//! machine reads the same text as the same value. JSON and TOML hold them as exact strings, and
//! binary formats as the bare number.

mod bytes;
mod cpus;
mod decimal;
mod gpus;
mod span;
pub(crate) mod text;

pub use bytes::ByteSize;
pub use cpus::Cpus;
pub(crate) use decimal::Decimal;
pub use gpus::GpuAmount;
pub use span::Span;
pub use text::ParseError;

/// Implements serde for a `u64` newtype; `$exact` gives the text that reads back equal.
macro_rules! quantity_serde {
    ($type:ty, $exact:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.serialize_str(&$exact(self))
                } else {
                    serializer.serialize_u64(self.0)
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                if input.is_human_readable() {
                    text::parsed(input)
                } else {
                    u64::deserialize(input).map(Self)
                }
            }
        }
    };
}

quantity_serde!(ByteSize, ByteSize::exact);
quantity_serde!(Cpus, Cpus::to_string);
quantity_serde!(Span, Span::to_string);
