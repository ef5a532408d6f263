//! `--dap`, given what an editor should not send. The `debug` suite of the second tier drives it with Microsoft's client.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::{program, source::trade, wavetank};

struct Editor {
    adapter: Child,
    output: BufReader<ChildStdout>,
}

impl Editor {
    fn new() -> Self {
        let mut adapter = wavetank().args(["debug", "--dap"]).stdin(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(adapter.stdout.take().unwrap()), adapter }
    }

    fn send(&mut self, body: &str) {
        write!(self.adapter.stdin.as_ref().unwrap(), "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    /// The next message whose `key` is `value`.
    fn receive(&mut self, key: &str, value: &str) -> Value {
        loop {
            let mut header = String::new();
            self.output.read_line(&mut header).unwrap();
            let mut body = vec![0; 2 + header.trim_start_matches("Content-Length: ").trim().parse::<usize>().unwrap()];
            self.output.read_exact(&mut body).unwrap();
            let message: Value = serde_json::from_slice(&body).unwrap();
            if message[key] == value {
                return message;
            }
        }
    }

    fn request(&mut self, command: &str, arguments: Value) -> Value {
        self.send(&json!({"seq": 1, "type": "request", "command": command, "arguments": arguments}).to_string());
        self.receive("type", "response")
    }

    #[track_caller]
    fn assert_refuses(&mut self, command: &str, arguments: Value, cause: &str) {
        let response = self.request(command, arguments);
        assert!(response["success"] == false && response["message"].as_str().unwrap().contains(cause), "{response}");
    }
}

#[test]
fn a_bad_message_gets_an_error_and_the_session_goes_on() {
    let program = program(trade);
    let mut editor = Editor::new();
    for body in ["{", "[]", "\u{0}", r#"{"seq": 1}"#] {
        editor.send(body);
        assert_eq!(editor.receive("type", "response")["success"], false);
    }
    editor.assert_refuses("goto", json!({}), "not supported");
    editor.assert_refuses("launch", json!({"args": 1}), "arguments are not valid");
    editor.assert_refuses("launch", json!({"program": "true", "gpu": "gfx1"}), "gfx1");
    editor.assert_refuses("launch", json!({"program": "true", "flags": ["--nope"]}), "--nope");
    editor.assert_refuses("next", json!({"threadId": 1}), "not running");
    editor
        .request("launch", json!({"program": program[0], "args": program[1..], "gpu": "gfx1201", "stopOnEntry": true}));
    editor.request("configurationDone", json!({}));
    assert_eq!(editor.receive("event", "stopped")["body"]["reason"], "entry");
    editor.assert_refuses("stackTrace", json!({"threadId": 99}), "not resident");
    editor.assert_refuses("variables", json!({"variablesReference": 7}), "no such variable");
    editor.assert_refuses("scopes", json!({"frameId": 0}), "no such frame");
    editor.assert_refuses("disassemble", json!({"memoryReference": "pc", "instructionCount": 1}), "not an address");
    editor.assert_refuses("evaluate", json!({"expression": "quit"}), "use the editor");
    let breakpoints =
        json!({"source": {"path": "stepping.hip"}, "breakpoints": [{"line": 0}, {"line": 22, "condition": "+"}]});
    let answers = editor.request("setBreakpoints", breakpoints)["body"]["breakpoints"].take();
    assert!(answers.as_array().unwrap().iter().all(|answer| answer["verified"] == false), "{answers}");
    editor.request("continue", json!({"threadId": 1}));
    assert_eq!(editor.receive("event", "exited")["body"]["exitCode"], 0);
    drop(editor.adapter.stdin.take());
    assert!(editor.adapter.wait().unwrap().success());
}

#[test]
fn a_stream_that_cannot_be_followed_ends_the_adapter_with_the_cause() {
    for (bytes, cause) in [
        ("hello\n", "Content-Length"),
        ("Content-Length: 99999999999\r\n\r\n", "longer than"),
        ("Content-Length: 9\r\n\r\n{", "cannot read"),
    ] {
        let mut editor = Editor::new();
        editor.adapter.stdin.take().unwrap().write_all(bytes.as_bytes()).unwrap();
        let output = editor.adapter.wait_with_output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
