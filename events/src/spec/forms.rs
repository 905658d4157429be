//! The forms that a field may take: a number where text is due, text where a number is due, one
//! item where a list is due. Each reader here has its counterpart for the schema.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, Visitor};

use crate::units::text::{Text, inline_schema};
use crate::units::{Decimal, ParseError};

/// Implements serde through `Display` and `FromStr`.
macro_rules! text_serde {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $crate::units::text::parsed(input)
            }
        }
    };
}
pub(crate) use text_serde;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

inline_schema!(Text, {"type": ["string", "number", "boolean"]});

pub(crate) fn text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Text::deserialize(input).map(|text| text.0)
}

pub(crate) fn optional_text<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<String>, D::Error> {
    Ok(Option::<Text>::deserialize(input)?.map(|text| text.0))
}

pub(crate) fn text_map<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let map = BTreeMap::<String, Text>::deserialize(input)?;
    Ok(map.into_iter().map(|(key, text)| (key, text.0)).collect())
}

/// Reads a whole number that fits `T`. `4.0` is one, as programs that write JSON often add the point.
pub(super) fn whole_number<T: TryFrom<i128>>(text: &str) -> Result<T, ParseError> {
    let text = text.trim();
    let refuse = |complaint: &str| ParseError::new(text, complaint);
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let too_large = || refuse("is out of range; write a number closer to 0");
    let size = match Decimal::split(digits) {
        Some((number, "")) => Some(number.times(1).ok_or_else(too_large)?),
        _ => None,
    };
    let size = size.filter(|size| size.whole);
    let size = size.ok_or_else(|| refuse("is not a whole number; write one such as 2"))?;
    T::try_from(sign * i128::from(size.value)).map_err(|_| match T::try_from(-1) {
        Err(_) if sign < 0 => refuse("is negative; write 0 or more"),
        _ => too_large(),
    })
}

pub(crate) fn integer<'de, D: Deserializer<'de>, T: TryFrom<i128>>(
    input: D,
) -> Result<T, D::Error> {
    whole_number(&text(input)?).map_err(de::Error::custom)
}

pub(super) fn optional_integer<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<u32>, D::Error> {
    optional_text(input)?.map(|text| whole_number(&text)).transpose().map_err(de::Error::custom)
}

/// A boolean in any of YAML's spellings, old or new.
pub(super) struct Flag(pub(super) bool);

impl FromStr for Flag {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(Self(true)),
            "false" | "no" | "off" => Ok(Self(false)),
            _ => Err(ParseError::new(text, "is not a boolean; write true or false")),
        }
    }
}

pub(crate) fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    crate::units::text::parsed(input).map(|Flag(flag)| flag)
}

/// Either a single value or a collection that `T` reads. Unlike an untagged enum, this keeps the
/// message and the path of an error inside the collection.
pub(super) enum SingleOr<T> {
    Single(String),
    Collection(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for SingleOr<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(SingleOrVisitor(PhantomData))
    }
}

struct SingleOrVisitor<T>(PhantomData<T>);

macro_rules! visit_single {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Self::Value, E> {
            text(value.into_deserializer()).map(SingleOr::Single)
        }
    )*};
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for SingleOrVisitor<T> {
    type Value = SingleOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    visit_single!(visit_str: &str, visit_bool: bool, visit_u64: u64, visit_i64: i64, visit_f64: f64);

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(items)).map(SingleOr::Collection)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries)).map(SingleOr::Collection)
    }
}

pub(crate) fn one_or_many<'de, D, T>(input: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    let items = match SingleOr::<Vec<Text>>::deserialize(input)? {
        SingleOr::Single(item) => vec![Text(item)],
        SingleOr::Collection(items) => items,
    };
    items.iter().map(|item| item.0.parse().map_err(de::Error::custom)).collect()
}

/// Names that hold no comma, so that `east, west` is a list as well.
pub(crate) fn names<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let items: Vec<String> = one_or_many(input)?;
    Ok(items.iter().flat_map(|item| item.split(',')).map(|name| name.trim().to_owned()).collect())
}

pub(crate) fn one_or_many_schema<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let item = generator.subschema_for::<T>();
    json_schema!({"anyOf": [item, {"type": "array", "items": item}]})
}
