//! A relay between `codex` and the fake server.
//!
//! The server takes what every Responses server does. `codex` also sends what only OpenAI's takes:
//! `developer` messages, several user messages in a row, and tools that are not functions.
//! And it insists on two fields of a reply that other clients do without.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use serde_json::{Value, json};

/// Starts a relay to the server at `url`, and gives its own address.
pub(super) fn start(url: &str) -> String {
    let server = url.trim_start_matches("http://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&server) else { return };
            thread::spawn(move || relay(&client, &server));
        }
    });
    format!("http://{address}")
}

/// Passes on one request and its reply.
fn relay(client: &TcpStream, server: &TcpStream) -> Option<()> {
    let (head, body) = receive(client)?;
    send(server, &head, &plain(&serde_json::from_str(&body).ok()?).to_string())?;
    let (head, body) = receive(server)?;
    let body: String = body.lines().map(|line| completed(line) + "\n").collect();
    send(client, &format!("{head}connection: close\r\n"), &body)
}

/// The head of an HTTP message without the header that frames it, and the body.
fn receive(stream: &TcpStream) -> Option<(String, String)> {
    let mut stream = BufReader::new(stream);
    let (mut head, mut body, mut length) = (String::new(), String::new(), None);
    let lines = stream.by_ref().lines().map_while(Result::ok);
    for line in lines.take_while(|line| !line.is_empty()) {
        match line.split_once(": ") {
            Some(("content-length", value)) => length = value.parse().ok(),
            Some(("transfer-encoding", _)) => {}
            _ => head += &format!("{line}\r\n"),
        }
    }
    if let Some(length) = length {
        stream.take(length).read_to_string(&mut body).ok()?;
        return Some((head, body));
    }
    loop {
        let mut lines = stream.by_ref().lines().map_while(Result::ok);
        match u64::from_str_radix(&lines.find(|line| !line.is_empty())?, 16).ok()? {
            0 => return Some((head, body)),
            size => stream.by_ref().take(size).read_to_string(&mut body).ok()?,
        };
    }
}

fn send(mut stream: &TcpStream, head: &str, body: &str) -> Option<()> {
    write!(stream, "{head}content-length: {}\r\n\r\n{body}", body.len()).ok()
}

fn plain(request: &Value) -> Value {
    let mut input: Vec<Value> = Vec::new();
    for mut item in request["input"].as_array().unwrap().iter().cloned() {
        if item["role"] == "developer" {
            item["role"] = "user".into();
        }
        match input.last_mut().filter(|last| last["role"] == "user" && item["role"] == "user") {
            Some(last) => {
                let more = item["content"].as_array_mut().unwrap();
                last["content"].as_array_mut().unwrap().append(more);
            }
            None => input.push(item),
        }
    }
    let mut plain = json!({"model": request["model"], "stream": true, "input": input});
    if let Some(effort) = request["reasoning"].get("effort") {
        plain["reasoning"] = json!({"effort": effort});
    }
    plain
}

fn completed(line: &str) -> String {
    match line.strip_prefix("data: ").and_then(|data| serde_json::from_str::<Value>(data).ok()) {
        Some(mut event) if event["type"] == "response.completed" => {
            event["response"]["id"] = "resp".into();
            event["response"]["usage"]["total_tokens"] = 0.into();
            format!("data: {event}")
        }
        _ => line.to_owned(),
    }
}
