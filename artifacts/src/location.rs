//! A store's name: a folder, or a bucket's URL. It is shown to everyone, so it holds no secret.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::{Cloud, StoreError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    /// `prefix` is empty, or ends with a slash.
    Bucket {
        cloud: Cloud,
        bucket: String,
        prefix: String,
    },
}

impl FromStr for Location {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self, StoreError> {
        parse(text).map_err(StoreError::Refused)
    }
}

/// No message repeats more than the scheme, because the rest may hold a password.
fn parse(text: &str) -> Result<Location, String> {
    const KINDS: &str = "give a folder's path, or an s3://, gs:// or az:// URL";
    let Some((scheme, rest)) = text.split_once(':').filter(|(scheme, _)| !scheme.contains('/'))
    else {
        return match text {
            "" => Err(format!("the store is empty; {KINDS}")),
            path => Ok(Location::Folder(path.into())),
        };
    };
    let scheme = scheme.trim().to_ascii_lowercase();
    let cloud = Cloud::ALL.into_iter().find(|cloud| cloud.scheme() == scheme);
    match (cloud, rest.strip_prefix("//")) {
        (Some(cloud), Some(rest)) => bucket(cloud, rest.trim_end()),
        (Some(_), None) => Err(format!("write {scheme}://BUCKET/PREFIX, with two slashes")),
        (None, None) => Ok(Location::Folder(text.into())),
        (None, Some(rest)) if scheme == "file" => {
            let path = rest.strip_prefix("localhost").unwrap_or(rest);
            if !path.starts_with('/') {
                return Err(
                    "a file:// store cannot name a host; write file:///absolute/path".into()
                );
            }
            Ok(Location::Folder(OsString::from_vec(percent_decode_str(path).collect()).into()))
        }
        (None, Some(_)) if matches!(&*scheme, "http" | "https") => {
            Err(format!("{KINDS}; a server's address goes in store_endpoint"))
        }
        (None, Some(_)) => Err(format!("{}:// is not a store; {KINDS}", scheme.escape_debug())),
    }
}

fn bucket(cloud: Cloud, rest: &str) -> Result<Location, String> {
    if rest.contains(['@', '?', '#', ':']) {
        return Err("a store's URL is shown to every client, so it takes no login, port or \
                    options; use store_credentials and store_endpoint"
            .into());
    }
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let names = || prefix.split('/').filter(|name| !name.is_empty());
    let is_plain = |name: &str| {
        !matches!(name, "" | "." | "..")
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=".contains(&byte))
    };
    if !is_plain(bucket) || !names().all(is_plain) {
        return Err(format!(
            "write {}://BUCKET/PREFIX, with names made of letters, digits and -_.=",
            cloud.scheme()
        ));
    }
    let prefix = names().flat_map(|name| [name, "/"]).collect();
    Ok(Location::Bucket { cloud, bucket: bucket.into(), prefix })
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Bucket { cloud, bucket, prefix } => {
                let url = format!("{}://{bucket}/{prefix}", cloud.scheme());
                f.write_str(url.trim_end_matches('/'))
            }
        }
    }
}
