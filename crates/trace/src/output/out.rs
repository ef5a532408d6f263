//! A buffered writer for text made of many small pieces. It keeps its first error for the end.

use std::{
    fs::File,
    io::{self, Write},
};

const BUFFERED: usize = 1 << 18;
const DIGITS: &[u8; 16] = b"0123456789abcdef";

/// `text` as a JSON string that is also safe inside an HTML script.
pub fn json(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('<', "\\u003c")
}

pub struct Out<'a> {
    file: &'a File,
    buffer: Vec<u8>,
    result: io::Result<()>,
}

impl<'a> Out<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, buffer: Vec::with_capacity(2 * BUFFERED), result: Ok(()) }
    }

    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.buffer.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.text(itoa::Buffer::new().format(number))
    }

    pub fn flag(&mut self, flag: bool) -> &mut Self {
        self.text(if flag { "true" } else { "false" })
    }

    pub fn optional(&mut self, number: Option<impl itoa::Integer>) -> &mut Self {
        match number {
            Some(number) => self.number(number),
            None => self.text("null"),
        }
    }

    /// A little-endian number of any length, as a JSON string.
    pub fn hex(&mut self, bytes: &[u8]) -> &mut Self {
        let digits = bytes.iter().rev().flat_map(|byte| [byte >> 4, byte & 15]).skip_while(|&digit| digit == 0);
        let before = self.text("\"0x").buffer.len();
        self.buffer.extend(digits.map(|digit| DIGITS[usize::from(digit)]));
        self.text(if self.buffer.len() == before { "0\"" } else { "\"" })
    }

    pub fn address(&mut self, address: u64) -> &mut Self {
        let digits: [u8; 16] = std::array::from_fn(|index| DIGITS[(address >> (60 - 4 * index) & 15) as usize]);
        self.text("\"0x").buffer.extend_from_slice(&digits[(address | 1).leading_zeros() as usize / 4..]);
        self.text("\"")
    }

    /// A JSON array.
    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        self.text("[");
        for (index, item) in items.into_iter().enumerate() {
            write(if index == 0 { self } else { self.text(",") }, item).spill();
        }
        self.text("]")
    }

    /// Writes the buffer if it has grown large.
    #[inline]
    pub fn spill(&mut self) {
        if self.buffer.len() >= BUFFERED {
            self.write();
        }
    }

    fn write(&mut self) {
        if self.result.is_ok() {
            self.result = self.file.write_all(&self.buffer);
        }
        self.buffer.clear();
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write();
        self.result
    }
}
