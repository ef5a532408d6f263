//! Formats a kernel's `printf`: the format, then the arguments, each padded to eight bytes.

use std::ffi::{CStr, CString, c_char};

/// The widest field, so that a kernel cannot make the host allocate without bound.
const WIDEST: i64 = 4096;

struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    fn number(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    fn text(&mut self) -> Option<&'a CStr> {
        let text = CStr::from_bytes_until_nul(self.0).ok()?;
        self.0 = self.0.get((text.count_bytes() + 1).next_multiple_of(8)..).unwrap_or_default();
        Some(text)
    }
}

/// The text of a message. From a conversion that is malformed or has no argument, the format is shown as it is.
pub fn format(message: &[u8]) -> Vec<u8> {
    let mut words = Words(message);
    let mut rest = words.text().map_or(message, CStr::to_bytes);
    let mut text = Vec::new();
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        text.extend(&rest[..percent]);
        rest = &rest[percent..];
        let Some((converted, after)) = convert(&rest[1..], &mut words) else { break };
        text.extend(converted);
        rest = after;
    }
    text.extend(rest);
    text
}

fn take<'a>(format: &mut &'a [u8], allowed: &[u8]) -> &'a str {
    let (taken, rest) = format.split_at(format.iter().take_while(|byte| allowed.contains(byte)).count());
    *format = rest;
    str::from_utf8(taken).unwrap_or_default()
}

/// A width or a precision; `Some(None)` if there is none.
fn amount(format: &mut &[u8], words: &mut Words<'_>) -> Option<Option<i64>> {
    let amount = match take(format, b"*0123456789") {
        "" => return Some(None),
        "*" => i64::from(words.number()? as i32),
        digits => digits.parse().ok()?,
    };
    Some(Some(amount.clamp(-WIDEST, WIDEST)))
}

/// Converts one argument, and returns it with the rest of the format.
fn convert<'a>(mut format: &'a [u8], words: &mut Words<'_>) -> Option<(Vec<u8>, &'a [u8])> {
    let mut prefix = format!("%{}", take(&mut format, b"-+ #0"));
    prefix.extend(amount(&mut format, words)?.filter(|&width| width != 0).map(|width| width.to_string()));
    if take(&mut format, b".") == "." {
        let precision = amount(&mut format, words)?.unwrap_or(0);
        prefix.extend((precision >= 0).then(|| format!(".{precision}")));
    }
    let unused_bits = match take(&mut format, b"hljztL") {
        "hh" => 56,
        "h" => 48,
        "" => 32,
        _ => 0,
    };
    let (&conversion, rest) = format.split_first()?;
    let specifier = |size: &str| CString::new(format!("{prefix}{size}{}", char::from(conversion))).ok();
    macro_rules! c_format {
        ($size:literal, $value:expr) => {{
            let specifier = specifier($size)?;
            let value = $value;
            // SAFETY: the specifier was rebuilt from checked parts, and takes one argument of this type.
            let print = |to: *mut c_char, room| unsafe { libc::snprintf(to, room, specifier.as_ptr(), value) };
            let mut text = vec![0u8; usize::try_from(print(std::ptr::null_mut(), 0)).ok()? + 1];
            print(text.as_mut_ptr().cast(), text.len());
            text.pop();
            text
        }};
    }
    let text = match conversion {
        b'%' => vec![b'%'],
        b'd' | b'i' => c_format!("ll", (words.number()? << unused_bits) as i64 >> unused_bits),
        b'u' | b'o' | b'x' | b'X' => c_format!("ll", words.number()? << unused_bits >> unused_bits),
        b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => c_format!("", f64::from_bits(words.number()?)),
        b'c' => c_format!("", words.number()? as i32),
        b'p' => c_format!("", words.number()? as *const u8),
        b's' => c_format!("", words.text()?.as_ptr()),
        _ => return None,
    };
    Some((text, rest))
}

#[cfg(test)]
mod tests {
    fn formatted(parts: &[&[u8]]) -> String {
        let padded = |part: &&[u8]| [part, &[0; 7][..part.len().next_multiple_of(8) - part.len()]].concat();
        String::from_utf8(super::format(&parts.iter().flat_map(padded).collect::<Vec<u8>>())).unwrap()
    }

    #[test]
    fn conversions_follow_c() {
        let minus_two = &(-2i32).to_le_bytes();
        let half = &0.5f64.to_le_bytes();
        assert_eq!(formatted(&[b"%d %u %lu %hhx\0", minus_two, minus_two, minus_two, minus_two]), {
            "-2 4294967294 4294967294 fe"
        });
        assert_eq!(formatted(&[b"[%6.2f|%-*s|%c] 100%%\0", half, &[12], b"nine long\0", b"x"]), {
            "[  0.50|nine long   |x] 100%"
        });
    }

    #[test]
    fn dangerous_and_incomplete_conversions_are_shown_as_they_are() {
        assert_eq!(formatted(&[b"%d %n %d\0", &[1], &[2], &[3]]), "1 %n %d");
        assert_eq!(formatted(&[b"%s and %\0"]), "%s and %");
        assert_eq!(formatted(&[b"%999999999d\0", &[1]]).len(), 4096);
    }
}
