//! A receiver of OTLP over HTTP, on the protocol's official types.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use prost::Message;

use crate::cluster::watch;

#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) name: String,
    pub(super) trace: String,
    pub(super) id: String,
    pub(super) parent: String,
    pub(super) nanoseconds: (u64, u64),
    /// Its own, its resource's, and the headers of its request.
    pub(super) attributes: BTreeMap<String, String>,
}

pub(super) struct Collector {
    address: SocketAddr,
    spans: Arc<Mutex<Vec<Span>>>,
}

impl Collector {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let collector = Self { address: listener.local_addr().unwrap(), spans: Arc::default() };
        let spans = Arc::clone(&collector.spans);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let spans = Arc::clone(&spans);
                thread::spawn(move || serve(stream, &spans));
            }
        });
        collector
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Waits until a job has `count` spans of this name, and gives all of its spans.
    #[track_caller]
    pub(super) fn awaits(&self, job: &str, name: &str, count: usize) -> Vec<Span> {
        let look = || {
            let mut spans = self.spans.lock().unwrap().clone();
            spans.retain(|span| span.attributes["godwit.job.id"] == job);
            spans
        };
        let has_them =
            |spans: &Vec<Span>| spans.iter().filter(|it| it.name == name).count() == count;
        watch(&format!("job {job} has {count} of {name}"), look, has_them)
    }
}

fn serve(stream: TcpStream, spans: &Mutex<Vec<Span>>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head =
            stream.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        assert_eq!(head.next()?, "POST /v1/traces HTTP/1.1");
        let header =
            |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned()));
        let headers: BTreeMap<_, _> = head.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length")?.parse().unwrap()];
        stream.read_exact(&mut body).ok()?;
        for sent in ExportTraceServiceRequest::decode(body.as_slice()).unwrap().resource_spans {
            let resource = sent.resource.unwrap().attributes;
            for span in sent.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                let attributes = span.attributes.iter().chain(&resource).map(text);
                spans.lock().unwrap().push(Span {
                    trace: hex(&span.trace_id),
                    id: hex(&span.span_id),
                    parent: hex(&span.parent_span_id),
                    nanoseconds: (span.start_time_unix_nano, span.end_time_unix_nano),
                    attributes: attributes.chain(headers.clone()).collect(),
                    name: span.name,
                });
            }
        }
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").ok()?;
    }
}

fn text(attribute: &KeyValue) -> (String, String) {
    let value = match attribute.value.clone().and_then(|any| any.value) {
        Some(Value::StringValue(text)) => text,
        Some(Value::IntValue(number)) => number.to_string(),
        other => format!("{other:?}"),
    };
    (attribute.key.clone(), value)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
