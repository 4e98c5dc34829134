//! The Debug Adapter Protocol's messages: a `Content-Length` header, an empty line, and that many bytes of JSON.

use crate::{Failure, Outcome, fail};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::io::{BufRead, Read, Write};

const LONGEST_HEADER: u64 = 4 << 10;
const LONGEST_MESSAGE: u64 = 256 << 20;

/// The next message, or what is wrong with it, until the input ends. After a bad one, reading can go on.
pub fn receive(input: &mut impl BufRead) -> Option<Outcome<Value>> {
    let (mut length, mut has_header) = (None, false);
    loop {
        let mut line = Vec::new();
        input.take(LONGEST_HEADER).read_until(b'\n', &mut line).ok().filter(|&count| count > 0)?;
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        match (line.trim().is_empty(), line.rsplit_once("content-length:")) {
            (true, _) if has_header => break,
            (true, _) => continue,
            // What comes before it on the line is the rest of a bad message.
            (_, Some((_, number))) => length = number.trim().parse::<u64>().ok(),
            _ => {}
        }
        has_header = true;
    }
    let Some(length) = length.filter(|&length| length <= LONGEST_MESSAGE) else {
        return Some(Err("a message has no valid Content-Length".into()));
    };
    let mut content = Vec::new();
    input.take(length).read_to_end(&mut content).ok().filter(|&count| count as u64 == length)?;
    Some(serde_json::from_slice(&content).map_err(|cause| format!("a message is not JSON: {cause}").into()))
}

/// The command of a request.
pub fn command(message: &Value) -> Outcome<&str> {
    match message["command"].as_str() {
        Some(command) if message["type"] == "request" && message["seq"].is_i64() => Ok(command),
        _ => fail!("a message is not a request with a seq and a command"),
    }
}

/// An argument that may be left out, but not be of another kind.
pub fn optional<'a, T>(
    arguments: &'a Value,
    name: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Outcome<Option<T>> {
    let given = Some(&arguments[name]).filter(|value| !value.is_null());
    given.map(|value| read(value).ok_or_else(|| format!("{name} cannot be {value}").into())).transpose()
}

pub fn required<'a, T>(arguments: &'a Value, name: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Outcome<T> {
    optional(arguments, name, read)?.ok_or_else(|| format!("the request lacks {name}").into())
}

/// Reads an object whose values are all text. Some editors write an empty one as an array.
pub fn text_pairs(value: &Value) -> Option<Vec<(String, String)>> {
    if value.as_array().is_some_and(Vec::is_empty) {
        return Some(Vec::new());
    }
    value.as_object()?.iter().map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect()
}

/// Writes whole messages, from any thread. After one failure it writes nothing.
pub struct Sender(Mutex<(u64, Option<Box<dyn Write + Send>>)>);

impl Sender {
    pub fn new(output: impl Write + Send + 'static) -> Sender {
        Sender(Mutex::new((0, Some(Box::new(output)))))
    }

    pub fn is_broken(&self) -> bool {
        self.0.try_lock().is_some_and(|state| state.1.is_none())
    }

    /// Gives an object the next sequence number, and sends it.
    pub fn send(&self, mut message: Value) {
        self.send_numbered(|number| {
            message["seq"] = number.into();
            message
        });
    }

    /// Sends a request as it is, so that the answer has the number that its author gave it.
    pub fn pass_on(&self, request: Value) {
        self.send_numbered(|_| request);
    }

    fn send_numbered(&self, message: impl FnOnce(u64) -> Value) {
        let (sent, output) = &mut *self.0.lock();
        *sent += 1;
        let text = message(*sent).to_string();
        let framed = format!("Content-Length: {}\r\n\r\n{text}", text.len());
        output.take_if(|output| output.write_all(framed.as_bytes()).and_then(|()| output.flush()).is_err());
    }

    pub fn event(&self, name: &str, body: Value) {
        self.send(json!({ "type": "event", "event": name, "body": body }));
    }

    pub fn output(&self, category: &str, text: &str) {
        self.event("output", json!({ "category": category, "output": text }));
    }

    /// `request` is null if it could not be read.
    pub fn respond(&self, request: &Value, outcome: Outcome<Value>) {
        let (number, command) = (request["seq"].as_i64().unwrap_or(0), request["command"].as_str().unwrap_or_default());
        let mut response =
            json!({ "type": "response", "request_seq": number, "command": command, "success": outcome.is_ok() });
        response["body"] = match outcome {
            Ok(Value::Null) => json!({}),
            Ok(body) => body,
            Err(Failure(text)) => {
                let error = json!({ "id": 1, "format": "{_text}", "variables": { "_text": text }, "showUser": command == "launch" });
                response["message"] = text.into();
                json!({ "error": error })
            }
        };
        self.send(response);
    }
}

#[cfg(test)]
mod tests {
    use super::receive;

    #[test]
    fn reading_goes_on_after_a_bad_message() {
        let mut input = &b"Content-Length: 2\r\n\r\n{]Content-Length: x\r\n\r\n{}content-length:4\r\nOther: 1\r\n\r\ntrueContent-Length: 9\r\n\r\n1"[..];
        let read: Vec<_> = std::iter::from_fn(|| receive(&mut input)).map(Result::ok).collect();
        assert_eq!(read, [None, None, Some(true.into())]);
    }
}
