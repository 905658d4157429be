//! The certificates that the NATS servers and the HTTP API present: made here, or brought by the operator.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use godwit_bus::Authority;
use jiff::tz::TimeZone;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
    date_time_ymd,
};

use super::host::Host;
use crate::failure::usage;
use crate::job_file::read_at_most;

const YEARS: i32 = 10;
/// The authority goes into every holder's file, which has a limit of its own.
const MAX_PEM_BYTES: usize = 32 * 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Your own certificate, in place of a generated one")]
pub(crate) struct Brought {
    /// The servers' certificate chain, valid for every host of --nats and --http
    #[arg(long, value_name = "PEM", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The authority that signed it [default: those that each machine trusts]
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
}

/// All as PEM.
pub(crate) struct Certificates {
    pub(crate) cert: String,
    pub(crate) key: String,
    pub(crate) http_cert: String,
    pub(crate) http_key: String,
    pub(crate) ca: Option<String>,
    pub(crate) ca_key: Option<String>,
}

impl Brought {
    pub(crate) fn or_generate(&self, hosts: &[Host], http_hosts: &[Host]) -> Result<Certificates> {
        let Some((cert, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else {
            return generate(hosts, http_hosts);
        };
        let cert = read("--tls-cert", cert, check_certificates)?;
        let key = read("--tls-key", key, check_key)?;
        Ok(Certificates {
            http_cert: cert.clone(),
            http_key: key.clone(),
            cert,
            key,
            ca: self.tls_ca.as_ref().map(|ca| read("--tls-ca", ca, check_authority)).transpose()?,
            ca_key: None,
        })
    }
}

fn read(flag: &str, path: &Path, check: fn(&str) -> Result<(), String>) -> Result<String> {
    let fault = |why: String| usage(format!("{flag}: {}: {why}", path.display()));
    let bytes = File::open(path).and_then(|file| read_at_most(file, MAX_PEM_BYTES));
    let bytes = bytes.map_err(|error| fault(error.to_string()))?;
    if bytes.len() > MAX_PEM_BYTES {
        return Err(fault(format!("is over {MAX_PEM_BYTES} bytes; give only what is needed")));
    }
    let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace('\r', "");
    if !text.contains("-----BEGIN") {
        return Err(fault("is not PEM text; convert it with openssl".into()));
    }
    check(&text).map_err(fault)?;
    Ok(text)
}

fn check_certificates(pem: &str) -> Result<(), String> {
    pem.parse::<Authority>().map(drop)
}

fn check_authority(pem: &str) -> Result<(), String> {
    if pem.contains("PRIVATE KEY") {
        return Err("holds a private key, and every tenant gets a copy; take the key out".into());
    }
    check_certificates(pem)
}

fn check_key(pem: &str) -> Result<(), String> {
    if pem.contains("PRIVATE KEY-----") && !pem.contains("ENCRYPTED") {
        return Ok(());
    }
    Err("needs a PRIVATE KEY block with no passphrase".into())
}

fn generate(hosts: &[Host], http_hosts: &[Host]) -> Result<Certificates> {
    let mut ca = dated("Godwit authority", Vec::new())?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

    let sign = |subject, hosts: &[Host], uses| {
        let mut server = dated(subject, hosts.iter().map(|host| host.name.clone()).collect())?;
        server.use_authority_key_identifier_extension = true;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = uses;
        let key = KeyPair::generate()?;
        anyhow::Ok((server.signed_by(&key, &ca)?.pem(), key.serialize_pem()))
    };
    // NATS servers show theirs to each other as clients too.
    let (cert, key) = sign("Godwit NATS", hosts, vec![ServerAuth, ClientAuth])?;
    let (http_cert, http_key) = sign("Godwit HTTP", http_hosts, vec![ServerAuth])?;
    Ok(Certificates {
        cert,
        key,
        http_cert,
        http_key,
        ca: Some(ca.pem()),
        ca_key: Some(ca.key().serialize_pem()),
    })
}

/// Valid from yesterday, for machines whose clocks are behind.
fn dated(subject: &str, names: Vec<String>) -> Result<CertificateParams> {
    let start = TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date().yesterday()?;
    let (year, month) = (i32::from(start.year()), start.month().unsigned_abs());
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, subject);
    params.not_before = date_time_ymd(year, month, start.day().unsigned_abs());
    params.not_after = date_time_ymd(year + YEARS, month, 28);
    Ok(params)
}
