//! What the debugger reads: an editor's messages, commands, expressions, and variables in DWARF.

use serde_json::json;
use wavetank_debuggee::{check_syntax, variables_in_scope};
use wavetank_debugger::dap::responses_to;
use wavetank_isa::Target;
use wavetank_object::{CodeObject, select};

const COMMANDS: &str = "break smooth.hip:21 if lane == 3 && out[0] > 1.5e3f\ntbreak *add+0x40\ncondition 1 $v3.f32[2]\n\
                        watch *(float*)($lds+64)@8\ndisable 1 2\ninfo breakpoints\nx/16bf16 p->q\nprint/x ~$s[0:1] << 2\n\
                        set var x = -1\nrecord add*\nhelp info args\nreverse-step 3\norigin #4\ndelete";
const REQUESTS: [(&str, &str); 6] = [
    ("initialize", r#"{"linesStartAt1": false}"#),
    ("setBreakpoints", r#"{"source": {"path": "a.hip"}, "breakpoints": [{"line": 3, "condition": "lane"}]}"#),
    ("setInstructionBreakpoints", r#"{"breakpoints": [{"instructionReference": "0x1900", "offset": -4}]}"#),
    ("completions", r#"{"text": "info re", "column": 8}"#),
    ("disassemble", r#"{"memoryReference": "0x1900", "instructionOffset": -2, "instructionCount": 9}"#),
    ("launch", r#"{"program": "a.py", "args": ["1"], "gpu": "gfx942", "env": {"A": "b"}}"#),
];

fn framed(message: &str) -> String {
    format!("Content-Length: {}\r\n\r\n{message}", message.len())
}

fn typed(line: &str) -> String {
    let arguments = json!({"expression": line, "context": "repl"});
    json!({"seq": 1, "type": "request", "command": "evaluate", "arguments": arguments}).to_string()
}

/// The first byte says whether the rest is an editor's stream, a message on each line, or a command on each line.
pub fn conversation(input: &[u8]) -> bool {
    let Some((&choice, rest)) = input.split_first() else { return false };
    let text = String::from_utf8_lossy(rest);
    text.lines().for_each(|line| _ = check_syntax(line));
    let stream = match choice % 3 {
        0 => rest.to_vec(),
        1 => text.lines().map(framed).collect::<String>().into_bytes(),
        _ => text.lines().map(|line| framed(&typed(line))).collect::<String>().into_bytes(),
    };
    responses_to(&stream).iter().any(|response| response["success"] == true)
}

pub fn conversation_seeds() -> Vec<Vec<u8>> {
    let request = |(command, arguments)| {
        format!(r#"{{"seq": 1, "type": "request", "command": "{command}", "arguments": {arguments}}}"#)
    };
    let messages = REQUESTS.map(request);
    let stream = messages.iter().map(|message| framed(message)).collect();
    let texts = [stream, messages.join("\n"), COMMANDS.to_owned()];
    (0..).zip(texts).map(|(choice, text): (u8, String)| [&[choice], text.as_bytes()].concat()).collect()
}

/// Reads the variables at the start and in the middle of the first few functions.
pub fn variables(input: &[u8]) -> bool {
    let Ok(object) = CodeObject::parse(input) else { return false };
    let symbols = object.symbols().unwrap_or_default();
    let functions = symbols.iter().filter(|symbol| symbol.kind == wavetank_object::SymbolKind::Function).take(8);
    let addresses =
        functions.flat_map(|function| [0, function.size / 2].map(|offset| function.address.wrapping_add(offset)));
    addresses.map(|address| variables_in_scope(&object, address).len()).sum::<usize>() > 0
}

pub fn variable_seeds() -> Vec<Vec<u8>> {
    let for_gpu = |gpu| select(include_bytes!("../../fixtures/stepping.hipfb"), gpu).expect("the fixture is good");
    [Target::Gfx950, Target::Gfx1201].map(for_gpu).map(Vec::from).into()
}
