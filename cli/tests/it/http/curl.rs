//! Requests made with curl.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;

use crate::cluster::{Cluster, Outcome, PATIENCE, isolated};

/// One coordinator's API, and a token for it.
#[derive(Clone)]
pub(crate) struct Web {
    pub(crate) url: String,
    pub(crate) token: String,
    /// Where `@FILE` is found.
    pub(crate) folder: PathBuf,
}

#[derive(Debug)]
pub(crate) struct Answer {
    /// 0 if there was no answer.
    pub(crate) status: u16,
    /// In lower case.
    pub(crate) headers: String,
    pub(crate) body: String,
}

impl Web {
    /// Each coordinator of `godwit dev`, with its admin's token.
    pub(super) fn all(cluster: &Cluster) -> Vec<Self> {
        let file = fs::read(cluster.dir().join("http.json")).unwrap();
        let file: Value = serde_json::from_slice(&file).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let web =
            |url| Self { url: text(url), token: text(&file["token"]), folder: cluster.scratch() };
        file["urls"].as_array().unwrap().iter().map(web).collect()
    }

    pub(super) fn of(cluster: &Cluster) -> Self {
        Self::all(cluster).remove(0)
    }

    pub(super) fn bearing(&self, token: &str) -> Self {
        Self { token: token.trim().into(), ..self.clone() }
    }

    fn curl(&self, path: &str) -> Command {
        let mut curl = isolated("curl", &self.folder);
        curl.args(["-qsSg", "--noproxy", "*", "--max-time", &PATIENCE.as_secs().to_string()]);
        if !self.token.is_empty() {
            curl.args(["--oauth2-bearer", &self.token]);
        }
        curl.arg(format!("{}{path}", self.url));
        curl
    }

    /// `request` is a method and a path, such as `GET /v1/jobs`.
    pub(crate) fn send(&self, request: &str, flags: &[&str]) -> Answer {
        let (method, path) = request.split_once(' ').unwrap();
        let mut curl = self.curl(path);
        let ran = Outcome::of(curl.args(["-X", method, "-D", "/dev/stderr"]).args(flags));
        let status = ran.stderr.lines().rev().find_map(|line| line.strip_prefix("HTTP/1.1 "));
        let status =
            status.filter(|_| ran.code == Some(0)).map_or(0, |it| it[..3].parse().unwrap());
        Answer { status, headers: ran.stderr.to_lowercase(), body: ran.stdout }
    }

    #[track_caller]
    pub(super) fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), &[]).json(200)
    }

    pub(super) fn post(&self, path: &str, body: &str) -> Answer {
        self.send(&format!("POST {path}"), &["--data-binary", body])
    }

    /// Returns once the stream has begun.
    pub(super) fn follow(&self, path: &str, last_id: Option<&str>) -> Messages {
        let mut curl = self.curl(path);
        curl.args(["--no-buffer", "--fail", "-H", "Accept: text/event-stream", "-D", "-"]);
        curl.args(last_id.iter().flat_map(|id| ["-H".into(), format!("Last-Event-ID: {id}")]));
        let mut curl = curl.stdout(Stdio::piped()).spawn().unwrap();
        let mut stream = BufReader::new(curl.stdout.take().unwrap());
        let head = (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let head: Vec<_> = head.collect();
        let messages = Messages { curl, stream, last_id: None };
        assert!(head.contains(&"content-type: text/event-stream".into()), "{head:#?}");
        messages
    }
}

impl Answer {
    #[track_caller]
    pub(crate) fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    /// The job of a first submission with a key. That is 200 if the coordinator had to ask twice.
    #[track_caller]
    pub(super) fn keyed_job(&self) -> Value {
        let existing = self.json(self.status.clamp(200, 201))["existing"] == true;
        self.json(if existing { 200 } else { 201 })["id"].clone()
    }

    /// Asserts the status, the field that is blamed, and some words of the message.
    #[track_caller]
    pub(super) fn refuses(&self, status: u16, field: Option<&str>, words: &str) {
        let error = &self.json(status)["error"];
        assert!(error["code"].is_string() && error["field"].as_str() == field, "{self:#?}");
        assert!(error["message"].as_str().unwrap().contains(words), "no {words:?} in {self:#?}");
    }
}

/// The data of each server-sent event.
pub(super) struct Messages {
    curl: Child,
    stream: BufReader<ChildStdout>,
    pub(super) last_id: Option<String>,
}

impl Messages {
    /// The next message's data, which is null if it only moves the id on.
    pub(super) fn message(&mut self) -> Option<Value> {
        let mut data = None;
        for line in (&mut self.stream).lines().map(Result::unwrap) {
            match line.split_once(": ") {
                Some(("data", json)) => data = Some(serde_json::from_str(json).unwrap()),
                Some(("id", id)) => {
                    self.last_id = Some(id.into());
                    data.get_or_insert(Value::Null);
                }
                None if line.is_empty() && data.is_some() => return data,
                _ => {}
            }
        }
        None
    }
}

impl Iterator for Messages {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        std::iter::from_fn(|| self.message()).find(|data| !data.is_null())
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        let _ = self.curl.kill();
        let _ = self.curl.wait();
    }
}

/// The text of a page of output.
pub(super) fn text_of(page: &Value) -> String {
    page["output"].as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap()).collect()
}
