//! Identifiers of clusters, jobs, attempts and events.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use uuid::Uuid;

/// The position of an event in the cluster's history. The first event is 1.
pub type Seq = u64;

/// The position of a node in a gang, from 0.
pub type Rank = u32;

/// Tells one cluster's messages and stored files from another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ClusterId(#[schemars(with = "String")] pub Uuid);

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A job, an array, or one task of an array. Ids rise in the order of submission.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct JobId(pub u64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One run of a job. Attempts count from 1.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct AttemptId {
    pub job: JobId,
    pub number: u32,
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.job, self.number)
    }
}

/// How a user names a job: `12`, task 3 of array 12 as `12_3`, or the newest job of a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum JobRef {
    Id(JobId),
    Task { array: JobId, index: u32 },
    Name(String),
}

impl From<JobId> for JobRef {
    fn from(id: JobId) -> Self {
        Self::Id(id)
    }
}

impl FromStr for JobRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let too_large = |_| format!("{text} is too large to be a job id");
        match text.split_once('_') {
            _ if text.is_empty() => Err("give a job's id or name".into()),
            _ if digits(text) => Ok(Self::Id(JobId(text.parse().map_err(too_large)?))),
            Some((array, index)) if digits(array) && digits(index) => Ok(Self::Task {
                array: JobId(array.parse().map_err(too_large)?),
                index: index.parse().map_err(too_large)?,
            }),
            _ => Ok(Self::Name(text.into())),
        }
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Task { array, index } => write!(f, "{array}_{index}"),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl Serialize for JobRef {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Id(id) => id.serialize(serializer),
            other => serializer.collect_str(other),
        }
    }
}

impl<'de> Deserialize<'de> for JobRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = JobRef;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a job's id or name")
            }

            fn visit_u64<E>(self, id: u64) -> Result<JobRef, E> {
                Ok(JobRef::Id(JobId(id)))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<JobRef, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for JobRef {
    fn schema_name() -> Cow<'static, str> {
        "JobRef".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A job's id, an array task such as 12_3, or a job's name.",
            "type": ["integer", "string"],
        })
    }
}
