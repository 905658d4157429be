//! The settings of `godwit agent` that say where notices come from.

use std::path::PathBuf;

use anyhow::Result;
use godwit_events::units::Span;
use godwit_worker_agent::{MetadataAddress, NoticeSettings, Provider};

use crate::failure::usage;

/// Within the 30 s that a cloud gives a machine to power off.
const SPOT_SHUTDOWN_GRACE: Span = Span::from_secs(25);
const LONGEST: Span = Span::from_secs(24 * 3600);

#[derive(Clone, Debug, clap::Args)]
pub(super) struct NoticeFlags {
    /// Listen for this cloud's reclaim notices: aws, gcp or azure
    #[arg(long, env = "GODWIT_SPOT_PROVIDER", value_name = "CLOUD")]
    spot_provider: Option<Provider>,
    /// Where that cloud's metadata server is [default: its usual address]
    #[arg(long, env = "GODWIT_METADATA_ADDRESS", value_name = "HOST[:PORT]")]
    metadata_address: Option<MetadataAddress>,
    /// Take this file's existence for a reclaim notice. It may hold the time that is left
    #[arg(long, env = "GODWIT_NOTICE_FILE", value_name = "FILE")]
    notice_file: Option<PathBuf>,
    /// The time left after a notice that does not say, such as gcp's [default: 30s]
    #[arg(long, env = "GODWIT_NOTICE_PERIOD", value_name = "TIME", value_parser = period)]
    notice_period: Option<Span>,
    /// How long jobs get to save when the host shuts down [default: 25s with a cloud, else 0s]
    #[arg(long, env = "GODWIT_SHUTDOWN_GRACE", value_name = "TIME", value_parser = length)]
    shutdown_grace: Option<Span>,
}

fn length(text: &str) -> Result<Span, String> {
    match text.parse::<Span>() {
        Ok(span) if span > LONGEST => Err(format!("may be at most {LONGEST}")),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn period(text: &str) -> Result<Span, String> {
    Some(length(text)?).filter(|span| *span > Span::ZERO).ok_or("cannot be 0".into())
}

impl NoticeFlags {
    pub(super) fn settings(self) -> Result<NoticeSettings> {
        if self.metadata_address.is_some() && self.spot_provider.is_none() {
            let advice = "metadata_address: is for a cloud's notices; set spot_provider too, or \
                          remove it";
            return Err(usage(advice));
        }
        let usual = NoticeSettings::default();
        let grace = self.shutdown_grace.or(self.spot_provider.map(|_| SPOT_SHUTDOWN_GRACE));
        Ok(NoticeSettings {
            provider: self.spot_provider,
            metadata_address: self.metadata_address.unwrap_or(usual.metadata_address),
            file: self.notice_file,
            period: self.notice_period.map_or(usual.period, Span::as_duration),
            shutdown_grace: grace.filter(|grace| *grace > Span::ZERO).map(Span::as_duration),
        })
    }
}
