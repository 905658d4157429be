//! The certificates that a NATS server's own must be signed by.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use async_nats::rustls::RootCertStore;
use async_nats::rustls::pki_types::CertificateDer;
use async_nats::rustls::pki_types::pem::PemObject;
use rustix::fs::{MemfdFlags, memfd_create};

/// Several times a system's whole bundle.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Parsed from PEM text, or from the path of a file that holds it.
///
/// It is kept as a file in memory. Given anything but a path, the NATS client also reads all the
/// system's authorities at every connection, which slows each command and fails if one is unreadable.
#[derive(Clone, Debug)]
pub struct Authority(Arc<File>);

impl Authority {
    /// Valid for as long as a clone lives.
    pub(crate) fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

impl FromStr for Authority {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut pem = String::new();
        if text.contains("-----BEGIN") {
            pem = text.into();
        } else {
            File::open(text)
                .and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut pem))
                .map_err(|error| format!("is neither PEM text nor a file of it: {error}"))?;
        }
        let lines = pem.trim_start_matches('\u{feff}').lines();
        let pem: String = lines.flat_map(|line| [line.trim(), "\n"]).collect();
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
            let added = certificate.ok().and_then(|certificate| roots.add(certificate).ok());
            added.ok_or("holds a damaged certificate; copy it again")?;
        }
        if roots.is_empty() {
            return Err("holds no certificate; it needs a BEGIN CERTIFICATE block".into());
        }
        in_memory(&pem).map(|file| Self(file.into())).map_err(|error| error.to_string())
    }
}

fn in_memory(text: &str) -> io::Result<File> {
    let mut file = File::from(memfd_create("godwit-ca", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes()).map(|()| file)
}
