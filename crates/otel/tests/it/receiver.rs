//! A receiver that keeps each request as it came over the wire.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, mpsc};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use prost::Message;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

pub(crate) struct Receiver {
    pub url: String,
    requests: mpsc::Receiver<Request>,
}

pub(crate) struct Request {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Receiver {
    pub(crate) fn start(status: u16, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = match tls.clone().map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(tls) => serve(StreamOwned::new(tls, stream), status, &sender),
                    None => serve(stream, status, &sender),
                };
            }
        });
        Self { url, requests }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.try_iter().collect()
    }

    pub(crate) fn batches(&self) -> Vec<ResourceSpans> {
        let decode = |request: &Request| ExportTraceServiceRequest::decode(&*request.body).unwrap();
        self.requests().iter().flat_map(|request| decode(request).resource_spans).collect()
    }
}

fn serve(stream: impl Read + Write, status: u16, sender: &mpsc::Sender<Request>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let Some(start) = head.next() else { return Ok(()) };
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.into(), value.into()));
    let headers: BTreeMap<String, String> = head.filter_map(header).collect();
    let mut body = vec![0; headers["content-length"].parse().unwrap()];
    stream.read_exact(&mut body)?;
    let _ = sender.send(Request { path: start.split(' ').nth(1).unwrap().into(), headers, body });
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status} X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
    )?;
    stream.get_mut().flush()
}

pub(crate) fn to_json(attributes: &[KeyValue]) -> Value {
    fn convert(value: &any_value::Value) -> Value {
        match value {
            any_value::Value::StringValue(text) => json!(text),
            any_value::Value::IntValue(number) => json!(number),
            any_value::Value::ArrayValue(list) => {
                list.values.iter().flat_map(|item| &item.value).map(convert).collect()
            }
            other => json!(format!("{other:?}")),
        }
    }
    let pair =
        |pair: &KeyValue| Some((pair.key.clone(), convert(pair.value.as_ref()?.value.as_ref()?)));
    attributes.iter().filter_map(pair).collect()
}
