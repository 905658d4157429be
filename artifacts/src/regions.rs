//! A setting that is one value for the cluster, or one for each region: `east=A,west=B`.

use std::fmt;
use std::str::FromStr;

use crate::{Location, StoreError};

/// Each region, in lower case, with its value. `None` if the text names no region.
pub fn by_region(text: &str) -> Result<Option<Vec<(String, &str)>>, String> {
    fn split(part: &str) -> Option<(String, &str)> {
        let (region, value) = part.split_once('=')?;
        is_region(region.trim()).then(|| (region.trim().to_ascii_lowercase(), value.trim()))
    }
    let mut pairs: Vec<(String, &str)> = Vec::new();
    if text.split(',').all(|part| split(part).is_none()) {
        return Ok(None);
    }
    for part in text.split(',') {
        let (region, value) = split(part).ok_or("name a region for each, as in east=A,west=B")?;
        if pairs.iter().any(|(earlier, _)| *earlier == region) {
            return Err(format!("region {region} is listed twice"));
        }
        pairs.push((region, value));
    }
    Ok(Some(pairs))
}

/// Whether a region of this name can have a store. The name goes into subjects and paths.
pub fn is_region(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// Where a cluster's stores are: one with no region, or one for each region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Locations(pub Vec<(Option<String>, Location)>);

impl FromStr for Locations {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self, StoreError> {
        let Some(pairs) = by_region(text).map_err(StoreError::Refused)? else {
            return Ok(Self(vec![(None, text.parse()?)]));
        };
        let mut all: Vec<(Option<String>, Location)> = Vec::new();
        for (region, text) in pairs {
            let refuse = |why: String| StoreError::Refused(format!("region {region}: {why}"));
            let location = text.parse().map_err(|error: StoreError| refuse(error.to_string()))?;
            if all.iter().any(|(_, earlier)| *earlier == location) {
                return Err(refuse("another region has that store; give each its own".into()));
            }
            all.push((Some(region), location));
        }
        Ok(Self(all))
    }
}

impl fmt::Display for Locations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |(region, location): &(Option<String>, Location)| match region {
            Some(region) => format!("{region}={location}"),
            None => location.to_string(),
        };
        f.write_str(&self.0.iter().map(show).collect::<Vec<_>>().join(","))
    }
}
