//! The `image` and `mounts` fields. Both reach a container engine's command line, so each is held
//! to a grammar in which it can be nothing else.

use std::fmt;
use std::str::FromStr;

use super::forms::text_serde;
use crate::units::ParseError;
use crate::units::text::inline_schema;

const MAX_IMAGE_BYTES: usize = 512;
const MAX_PATH_BYTES: usize = 4096;
/// Podman reads an image that starts with one of these from the node's own files.
const TRANSPORTS: [&str; 9] = [
    "containers-storage",
    "dir",
    "docker-archive",
    "docker-daemon",
    "oci",
    "oci-archive",
    "ostree",
    "sif",
    "tarball",
];
/// The engine and Godwit mount things of their own here.
const RESERVED: [&str; 4] = ["/dev", "/proc", "/sys", "/run/godwit"];

/// `[REGISTRY/]NAME[:TAG][@DIGEST]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image(String);

impl Image {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Image {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let refuse = |why: &str| Err(ParseError::new(text, why));
        // As Apptainer and Slurm's plug-ins write it.
        let whole = text.trim().strip_prefix("docker://").unwrap_or(text.trim());
        if whole.split_once(':').is_some_and(|(first, _)| TRANSPORTS.contains(&first)) {
            return refuse("names a file on the node; push the image to a registry, and name that");
        }
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let is_pair = |text: &str| text.splitn(2, ':').all(is_word);
        let (name, digest) = whole.split_once('@').map_or((whole, None), |(n, d)| (n, Some(d)));
        let (registry, path) = match name.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) => (Some(host), path),
            _ => (None, name),
        };
        let (path, tag) = path.split_once(':').map_or((path, None), |(p, tag)| (p, Some(tag)));
        let is_image = whole.len() <= MAX_IMAGE_BYTES
            && registry.into_iter().chain(digest).all(is_pair)
            && path.split('/').chain(tag).all(is_word);
        if !is_image {
            return refuse("is not an image's name; write one such as pytorch/pytorch:latest");
        }
        if path.contains(|c: char| c.is_ascii_uppercase()) {
            return refuse("has capitals, which only its tag may; write the name in lower case");
        }
        Ok(Self(whole.into()))
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

text_serde!(Image);
inline_schema!(Image, {"type": "string", "minLength": 1});

/// `SOURCE[:TARGET][:ro]`. Both paths are absolute and plain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mount {
    pub source: String,
    pub target: String,
    pub read_only: bool,
}

impl FromStr for Mount {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let refuse = |why: &str| ParseError::new(text, why);
        let mut parts: Vec<_> = text.split(':').map(str::trim).collect();
        let is_mode = |part: &mut &str| ["ro", "rw"].iter().any(|m| part.eq_ignore_ascii_case(m));
        let read_only = parts.pop_if(is_mode).is_some_and(|mode| mode.eq_ignore_ascii_case("ro"));
        let (source, target) = match parts[..] {
            [both] => (both, both),
            [source, target] => (source, target),
            _ => return Err(refuse("is not a mount; write /data, /data:/mnt or /data:/mnt:ro")),
        };
        let (source, target) = (plain(source).map_err(refuse)?, plain(target).map_err(refuse)?);
        let is_reserved = RESERVED.iter().any(|own| std::path::Path::new(&target).starts_with(own));
        if target == "/" || is_reserved {
            return Err(refuse("would cover what the container needs; mount it at another path"));
        }
        Ok(Self { source, target, read_only })
    }
}

fn plain(path: &str) -> Result<String, &'static str> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if !path.starts_with('/') || parts.contains(&"..") {
        return Err("needs absolute paths with no ..; write one such as /data:/mnt:ro");
    }
    if path.len() > MAX_PATH_BYTES || path.contains(char::is_control) {
        return Err("has a path that is too long or holds a control character; write another");
    }
    Ok(format!("/{}", parts.join("/")))
}

impl fmt::Display for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)?;
        if self.target != self.source {
            write!(f, ":{}", self.target)?;
        }
        f.write_str(if self.read_only { ":ro" } else { "" })
    }
}

text_serde!(Mount);
inline_schema!(Mount, {"type": "string", "pattern": "^\\s*/"});
