//! One request to a cloud's metadata server. It goes straight to the address: there is no proxy
//! to read variables for, and a redirect is an error like any other status.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::{BodyExt, Limited};
use hyper::header::{self, HeaderMap};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;

use super::{LAST_CHANCE, MetadataAddress};

/// The server is on the same host, and a second spent on a dead request is a second of notice.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);
const MAX_BODY_BYTES: usize = 1 << 20;

pub(super) struct Answer {
    pub(super) status: StatusCode,
    headers: HeaderMap,
    body: String,
}

pub(super) async fn request(
    address: &MetadataAddress,
    method: Method,
    path: &str,
    (name, value): (&str, &str),
    patience: Duration,
) -> Result<Answer> {
    let mut request = Request::builder().uri(path).header(header::HOST, address.to_string());
    if method == Method::PUT {
        request = request.header(header::CONTENT_LENGTH, 0);
    }
    let request = request.method(method).header(name, value).body(String::new())?;
    let exchange = async {
        let connecting = tokio::time::timeout(PATIENCE, TcpStream::connect(address.socket()));
        let stream = connecting.await.map_err(|_| anyhow!("it takes no connection"))??;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let answer = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
            let body = body.map_err(|error| anyhow!(error))?.to_bytes();
            let body = String::from_utf8_lossy(&body).trim_start_matches('\u{feff}').trim().into();
            anyhow::Ok(Answer { status: head.status, headers: head.headers, body })
        };
        // The connection's own errors reach the answer too, which may be read after it has closed.
        let driven = async {
            let _ = connection.await;
            std::future::pending().await
        };
        tokio::select! {
            answer = answer => answer,
            never = driven => never,
        }
    };
    let answer = tokio::time::timeout(patience, exchange).await;
    let answer = answer.unwrap_or_else(|_| Err(anyhow!("no answer in {}s", patience.as_secs())));
    answer.with_context(|| format!("the metadata server at {address}"))
}

impl Answer {
    pub(super) fn text(&self) -> Result<&str> {
        ensure!(self.status == StatusCode::OK, "the metadata server answered {}", self.status);
        Ok(&self.body)
    }

    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.text()?).map_err(|_| self.nonsense())
    }

    pub(super) fn nonsense(&self) -> anyhow::Error {
        anyhow!("the metadata server answered {:?}", self.body.chars().take(60).collect::<String>())
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// How long until `time`, by the server's own clock if it gives that, since the node's may be
    /// wrong. `usual` is the notice that the cloud promises, for when there is nothing better.
    pub(super) fn time_until(&self, time: &str, usual: Duration) -> Duration {
        let Some(time) = parse_time(time) else { return usual };
        let left = |now: SystemTime| time.duration_since(now).ok();
        match self.header("date").and_then(parse_time) {
            Some(now) => left(now).unwrap_or_default().max(LAST_CHANCE),
            None => left(SystemTime::now()).map_or(usual, |left| left.max(LAST_CHANCE)),
        }
    }
}

/// RFC 3339 or RFC 2822.
fn parse_time(text: &str) -> Option<SystemTime> {
    let mail = || DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok();
    text.parse::<Timestamp>().ok().or_else(mail)?.try_into().ok()
}

/// A word of the server's own, as it may go into the cluster's log.
pub(super) fn plain(word: &str) -> String {
    word.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(40).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Duration = Duration::from_secs(120);

    fn time_until(time: &str, date: Option<&'static str>) -> Duration {
        let headers = date.map(|date| (header::DATE, date.parse().unwrap())).into_iter().collect();
        Answer { status: StatusCode::OK, headers, body: String::new() }.time_until(time, USUAL)
    }

    #[test]
    fn time_is_told_by_the_servers_clock_in_each_clouds_format() {
        let date = Some("Mon, 19 Sep 2016 18:29:00 GMT");
        for time in
            ["2016-09-19T18:29:47Z", "Mon, 19 Sep 2016 18:29:47 GMT", "19 Sep 2016 18:29:47 GMT"]
        {
            assert_eq!(time_until(time, date), Duration::from_secs(47), "{time}");
        }
        assert_eq!(time_until("2016-09-19T18:00:00Z", date), LAST_CHANCE);
    }

    #[test]
    fn a_time_that_cannot_be_believed_gives_the_usual_notice() {
        assert_eq!(time_until("soon", Some("Mon, 19 Sep 2016 18:29:00 GMT")), USUAL);
        assert_eq!(time_until("1969-09-19T18:29:47Z", None), USUAL);
    }
}
