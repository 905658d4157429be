//! The JSON Schemas of the types that write their own JSON.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::codec::Json;
use crate::units::GpuAmount;
use crate::units::text::inline_schema;
use crate::{AdminName, CoordinatorName, Digest, NodeName, TenantName, Timestamp, TokenName};

const NAME: &str = "^[A-Za-z0-9_-]{1,63}$";

inline_schema!(AdminName, {"type": "string", "pattern": NAME});
inline_schema!(CoordinatorName, {"type": "string", "pattern": NAME});
inline_schema!(NodeName, {"type": "string", "pattern": NAME});
inline_schema!(TenantName, {"type": "string", "pattern": NAME});
inline_schema!(TokenName, {"type": "string", "pattern": NAME});
inline_schema!(Digest, {"type": "string", "pattern": "^[0-9a-fA-F]{64}$"});
inline_schema!(GpuAmount, {"type": "number", "minimum": 0});
inline_schema!(Timestamp, {"type": "string", "format": "date-time"});

impl<T: JsonSchema> JsonSchema for Json<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}
