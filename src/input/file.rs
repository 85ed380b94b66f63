//! Text as people save it. Nothing is ever decoded lossily.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use zeroize::Zeroizing;

use crate::domain::{ErrorKind, Problem};

/// A thousand values of the largest size take 8 MiB.
const LARGEST_MIB: u64 = 16;

pub fn read(path: &Path) -> Result<Zeroizing<String>, Problem> {
    read_from(File::open(path), &path.display().to_string())
}

pub fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

/// The text, and what to call its source.
pub fn read_file_or_input(path: &Path) -> Result<(Zeroizing<String>, String), Problem> {
    const INPUT: &str = "standard input";
    match is_standard_input(path) {
        true => Ok((read_from(Ok(io::stdin().lock()), INPUT)?, INPUT.into())),
        false => Ok((read(path)?, path.display().to_string())),
    }
}

fn read_from(source: io::Result<impl Read>, name: &str) -> Result<Zeroizing<String>, Problem> {
    let refusal = |cause: String, next| {
        ErrorKind::Input.problem(format!("cannot read {name}")).because(cause).next(next)
    };
    let (limit, mut bytes) = (LARGEST_MIB << 20, Zeroizing::new(Vec::new()));
    (source.and_then(|source| source.take(limit + 1).read_to_end(&mut bytes)))
        .map_err(|error| refusal(error.to_string(), "Check the path and its permissions."))?;
    if bytes.len() as u64 > limit {
        return Err(refusal(
            format!("it is larger than {LARGEST_MIB} MiB"),
            "Check that it is the right file.",
        ));
    }
    decode(&bytes)
        .map_err(|cause| refusal(cause, "Save it as UTF-8 text, with LF or CRLF line endings."))
}

/// UTF-8 with or without a mark, or UTF-16 with one, as Windows PowerShell writes it.
pub fn decode(bytes: &[u8]) -> Result<Zeroizing<String>, String> {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => {
            char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
        }
        _ => None,
    };
    let line_after = |before: &[u8]| before.split(|byte| *byte == b'\n').count();
    let text: Zeroizing<String> = Zeroizing::new(match bytes {
        [0xff, 0xfe, rest @ ..] => {
            wide(rest, u16::from_le_bytes).ok_or("it is not valid UTF-16")?
        }
        [0xfe, 0xff, rest @ ..] => {
            wide(rest, u16::from_be_bytes).ok_or("it is not valid UTF-16")?
        }
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest)
            .map_err(|error| {
                format!("line {} is not valid UTF-8", line_after(&rest[..error.valid_up_to()]))
            })?
            .into(),
    });
    let lone_return =
        text.match_indices('\r').map(|(at, _)| at).find(|at| !text[*at..].starts_with("\r\n"));
    match (text.find('\0'), lone_return) {
        (Some(at), _) => Err(format!("line {} holds a NUL", line_after(&text.as_bytes()[..at]))),
        (_, Some(at)) => {
            Err(format!("line {} holds a lone carriage return", line_after(&text.as_bytes()[..at])))
        }
        (None, None) => Ok(text),
    }
}
