//! Asking for less than a whole GPU.

use std::fmt;
use std::str::FromStr;

use super::JobSpec;
use super::forms::text_serde;
use super::keyword::{keyword_schema, keywords};
use crate::units::text::inline_schema;
use crate::units::{ByteSize, ParseError};

/// The part of one card that a job asks for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuPart {
    /// The smallest part that has at least these thousandths and this memory.
    AtLeast { milli: u32, memory: ByteSize },
    /// A MIG slice of exactly this profile.
    Mig(String),
}

impl JobSpec {
    /// `None` for a job of whole GPUs, or of none.
    pub fn gpu_part(&self) -> Option<GpuPart> {
        let at_least =
            |milli| GpuPart::AtLeast { milli, memory: self.gpu_memory.unwrap_or_default() };
        match (&self.mig, &self.gpus) {
            (Some(profile), _) => Some(GpuPart::Mig(profile.to_string())),
            (None, Some(gpus)) => gpus.milli.map(at_least),
            (None, None) if self.gpus_per_node.is_some() => None,
            (None, None) => self.gpu_memory.map(|_| at_least(1)),
        }
    }
}

/// The name of a MIG profile, such as `3g.40gb`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MigName {
    /// Compute units, of which a card has seven.
    pub compute: u8,
    pub gigabytes: u16,
}

impl fmt::Display for MigName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}g.{}gb", self.compute, self.gigabytes))
    }
}

impl FromStr for MigName {
    type Err = ParseError;

    /// Also takes the spellings of `nvidia-smi` and of Kubernetes.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.trim().to_ascii_lowercase();
        let name = lower.trim_start_matches("nvidia.com/").trim_start_matches("mig");
        let numbers = name.trim_start_matches(['-', ' ']).strip_suffix("gb").and_then(|name| {
            let (compute, memory) = name.split_once("g.")?;
            Some((compute.parse::<u8>().ok()?, memory.parse::<u16>().ok()?))
        });
        match numbers {
            Some((compute @ 1.., gigabytes @ 1..)) => Ok(Self { compute, gigabytes }),
            _ => Err(ParseError::new(text, "is not a MIG profile; write one such as 3g.40gb")),
        }
    }
}

text_serde!(MigName);
inline_schema!(MigName, {
    "type": "string",
    "pattern": r"^(nvidia\.com/)?([mM][iI][gG][- ])?[0-9]+[gG]\.[0-9]+[gG][bB]$",
});

keywords! {
    /// How hard a job works its part of a card.
    Intensity {
        Light = "light",
        Heavy = "heavy",
    }
}
keyword_schema!(Intensity);
