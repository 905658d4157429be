//! The arguments of `godwit init` that may name a region, as in `east=bus.example`.

use std::fmt::Display;
use std::str::FromStr;

use godwit_artifacts::is_region;

#[derive(Clone, Debug)]
pub(crate) struct Placed<T> {
    /// In lower case.
    pub(crate) region: Option<String>,
    pub(crate) item: T,
}

impl<T: FromStr<Err: Display>> FromStr for Placed<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (region, item) = match text.split_once('=') {
            Some((name, item)) => (Some(region(name)?), item),
            None => (None, text),
        };
        Ok(Self { region, item: item.trim().parse().map_err(|why: T::Err| why.to_string())? })
    }
}

pub(crate) fn region(text: &str) -> Result<String, &'static str> {
    let name = text.trim().to_ascii_lowercase();
    is_region(&name).then_some(name).ok_or("a region's name has only letters, digits, - and _")
}

/// Why the loss of one region would leave no majority of these, if it would.
pub(crate) fn weak_spot<T>(all: &[Placed<T>], what: &str) -> Option<String> {
    let count = |region| all.iter().filter(|it| it.region.as_ref() == Some(region)).count();
    let mut regions = all.iter().filter_map(|it| it.region.as_ref());
    let region = regions.find(|region| 2 * count(region) >= all.len())?;
    Some(format!(
        "region {region} has {} of the {} {what}, so the cluster will not survive its loss; \
         spread them evenly over three regions",
        count(region),
        all.len()
    ))
}
