//! A simulated metadata server on loopback. It answers for all three clouds, and is as strict as
//! they are about tokens and headers. Its clock stands still in 2017.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use crate::cluster::watch;

const NOW: &str = "Mon, 18 Sep 2017 08:20:00 GMT";

#[derive(Clone, Default)]
pub(crate) enum Mood {
    #[default]
    Honest,
    /// Answers nothing until the mood changes.
    Hanging,
    /// Sends these bytes, whatever is asked.
    Says(String),
}

#[derive(Default)]
struct State {
    /// By the last part of the path.
    values: HashMap<&'static str, String>,
    token: u32,
    mood: Mood,
    /// `METHOD PATH` of each request so far.
    requests: Vec<String>,
}

pub(crate) struct Cloud {
    pub(crate) address: String,
    shared: Arc<(Mutex<State>, Condvar)>,
}

pub(crate) fn http(status: u16, headers: &str, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status} X\r\nDate: {NOW}\r\n{headers}Content-Length: {length}\r\n\r\n{body}")
}

impl Cloud {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let cloud = Self { address, shared: Arc::default() };
        cloud.set("preempted", "FALSE");
        cloud.set("maintenance-event", "NONE");
        cloud.set("name", "Pool_1");
        cloud.set("scheduledevents", r#"{"DocumentIncarnation": 0, "Events": []}"#);
        let shared = Arc::clone(&cloud.shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                thread::spawn(move || serve(stream, &shared));
            }
        });
        cloud
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
    }

    pub(crate) fn set(&self, key: &'static str, value: impl ToString) {
        self.change(|state| _ = state.values.insert(key, value.to_string()));
    }

    pub(crate) fn unset(&self, key: &str) {
        self.change(|state| _ = state.values.remove(key));
    }

    pub(crate) fn expire_tokens(&self) {
        self.change(|state| state.token += 1);
    }

    pub(crate) fn set_mood(&self, mood: Mood) {
        self.change(|state| state.mood = mood);
    }

    /// How many requests have held this text.
    pub(crate) fn asked(&self, text: &str) -> usize {
        let state = self.shared.0.lock().unwrap();
        state.requests.iter().filter(|request| request.contains(text)).count()
    }

    /// Returns once an agent has had the present answer to such a request, and has asked again.
    #[track_caller]
    pub(crate) fn has_told(&self, text: &str) {
        let before = self.asked(text);
        watch(&format!("it is asked for {text}"), || self.asked(text), |now| *now >= before + 2);
    }
}

fn etag(value: Option<&String>) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

fn serve(mut stream: TcpStream, (state, changed): &(Mutex<State>, Condvar)) -> Option<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let request = head.first()?.strip_suffix(" HTTP/1.1")?;
    let has = |header: &str| head.iter().any(|line| line.eq_ignore_ascii_case(header));
    let (path, query) = request.split_once('?').unwrap_or((request, ""));
    let key = path.rsplit('/').next()?;

    let mut state = state.lock().unwrap();
    state.requests.push(request.into());
    state = changed.wait_while(state, |state| matches!(state.mood, Mood::Hanging)).unwrap();
    if query.contains("wait_for_change=true") {
        let is_known = |state: &mut State| {
            query.contains(&format!("last_etag={}", etag(state.values.get(key))))
        };
        let seconds = query.split_once("timeout_sec=")?.1.parse().ok()?;
        state = changed.wait_timeout_while(state, Duration::from_secs(seconds), is_known).ok()?.0;
    }
    let (token, value) = (format!("token-{}", state.token), state.values.get(key));
    let answer = match (&state.mood, value) {
        (Mood::Says(bytes), _) => bytes.clone(),
        _ if path == "PUT /latest/api/token" => {
            match has("x-aws-ec2-metadata-token-ttl-seconds: 21600") {
                true => http(200, "", &token),
                false => http(400, "", ""),
            }
        }
        _ if path.contains("/latest/") && !has(&format!("x-aws-ec2-metadata-token: {token}")) => {
            http(401, "", "")
        }
        _ if path.contains("/computeMetadata/") && !has("metadata-flavor: Google") => {
            http(403, "", "")
        }
        _ if path.contains("/metadata/")
            && !(has("metadata: true") && query.contains("api-version")) =>
        {
            http(400, "", "")
        }
        (_, Some(text)) => http(200, &format!("ETag: {}\r\n", etag(value)), text),
        (_, None) => http(404, "", "<html>Not Found</html>"),
    };
    drop(state);
    stream.write_all(answer.as_bytes()).ok()
}
