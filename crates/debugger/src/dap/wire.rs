//! The Debug Adapter Protocol's framing: a header with a length, and then JSON.

use std::io::{self, BufRead, Read, Write};

use serde_json::{Value, json};

const MOST_MESSAGE_BYTES: u64 = 16 << 20;
const MOST_HEADER_BYTES: u64 = 1024;

fn invalid(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

/// The body of the next message, or `None` at the end. After an error, the start of the next one cannot be found.
pub(super) fn read(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut length = None;
    loop {
        let mut line = String::new();
        if input.by_ref().take(MOST_HEADER_BYTES).read_line(&mut line)? == 0 {
            return Ok(None);
        }
        match line.trim().split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("Content-Length") => {
                length = value.trim().parse::<u64>().ok()
            }
            None if line.trim().is_empty() => break,
            None => return Err(invalid("a message must start with a Content-Length header")),
            Some(_) => {}
        }
    }
    let length = length.ok_or_else(|| invalid("a message has no valid Content-Length"))?;
    if length > MOST_MESSAGE_BYTES {
        return Err(invalid("a message is longer than 16 MiB"));
    }
    let mut body = vec![0; length as usize];
    input.read_exact(&mut body).map(|()| Some(body))
}

/// Numbers and writes messages.
#[derive(Default)]
pub(super) struct Writer {
    sent: u64,
}

impl Writer {
    /// `message` is a response or an event, which is an object.
    pub fn send(&mut self, kind: &str, mut message: Value) -> io::Result<()> {
        self.sent += 1;
        message["seq"] = json!(self.sent);
        message["type"] = json!(kind);
        let body = message.to_string();
        let mut out = io::stdout().lock();
        write!(out, "Content-Length: {}\r\n\r\n{body}", body.len())?;
        out.flush()
    }
}
