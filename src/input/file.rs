//! Reads text files and standard input. Malformed text is refused, never decoded lossily, because
//! it may be a secret.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use thiserror::Error;
use tokio::task::spawn_blocking;
use zeroize::Zeroizing;

use crate::domain::{ErrorKind, Problem};

/// The size limit of an input file. A thousand values of the largest size take 8 MiB.
const MAX_FILE_MIB: u64 = 16;

/// What messages call standard input, in place of a file name.
const STANDARD_INPUT: &str = "standard input";

/// A file, or standard input, could not be read as text.
#[derive(Debug, Error)]
pub enum FileError {
    /// The operating system could not open or read the file.
    #[error("cannot read {name}")]
    Io { name: String, source: io::Error },
    /// The file is over the size limit.
    #[error("cannot read {name}")]
    TooLarge { name: String, max_mib: u64 },
    /// The file's contents are not valid text.
    #[error("cannot read {name}")]
    NotText { name: String, source: DecodeError },
}

impl From<FileError> for Problem {
    fn from(error: FileError) -> Self {
        let problem = ErrorKind::Input.problem(error.to_string());
        let problem = match &error {
            FileError::Io { source, .. } => {
                problem.because(source.to_string()).next("Check the path and its permissions.")
            }
            FileError::TooLarge { max_mib, .. } => problem
                .because(format!("it is larger than {max_mib} MiB"))
                .next("Check that it is the right file."),
            FileError::NotText { source, .. } => problem
                .because(source.to_string())
                .next("Save it as UTF-8 text, with LF or CRLF line endings."),
        };
        problem.with_source(error)
    }
}

/// Why bytes were not accepted as text. Lines are counted from 1.
#[derive(Debug, Error, PartialEq, Eq)]
pub enum DecodeError {
    /// The bytes are not valid in their encoding.
    #[error("line {line} is not valid {encoding}")]
    Malformed { line: usize, encoding: &'static str },
    /// The text contains a NUL, as binary files and UTF-16 without a byte order mark do.
    #[error("line {line} contains a NUL character")]
    Nul { line: usize },
    /// The text contains a carriage return that is not part of a CRLF line ending.
    #[error("line {line} contains a carriage return without a line feed")]
    LoneCarriageReturn { line: usize },
}

/// Reads the text of the file at `path`.
pub fn read(path: &Path) -> Result<Zeroizing<String>, FileError> {
    read_file(path, MAX_FILE_MIB)
}

fn read_file(path: &Path, max_mib: u64) -> Result<Zeroizing<String>, FileError> {
    let name = path.display().to_string();
    match File::open(path) {
        Ok(file) => read_text(file, name, max_mib),
        Err(source) => Err(FileError::Io { name, source }),
    }
}

/// Calls `read` on another thread, so that the wait for a named pipe can be canceled.
pub async fn read_in_background<T: Send + 'static, E: From<FileError> + Send + 'static>(
    path: &Path,
    read: fn(&Path) -> Result<T, E>,
) -> Result<T, E> {
    let owned_path = path.to_owned();
    let result = spawn_blocking(move || read(&owned_path)).await;
    result
        .map_err(|error| FileError::Io { name: path.display().to_string(), source: error.into() })?
}

/// Returns whether `path` is `-`, which stands for standard input.
pub fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

/// Reads the file at `path`, or standard input if `path` is `-`. Returns the text, and the name to
/// use for it in messages.
pub fn read_file_or_stdin(path: &Path) -> Result<(Zeroizing<String>, String), FileError> {
    read_with_limit(path, MAX_FILE_MIB)
}

/// Reads as [`read_file_or_stdin`] does, but up to `max_mib` MiB.
pub fn read_with_limit(
    path: &Path,
    max_mib: u64,
) -> Result<(Zeroizing<String>, String), FileError> {
    if is_standard_input(path) {
        let text = read_text(io::stdin().lock(), STANDARD_INPUT.into(), max_mib)?;
        Ok((text, STANDARD_INPUT.into()))
    } else {
        Ok((read_file(path, max_mib)?, path.display().to_string()))
    }
}

fn read_text(
    reader: impl Read,
    name: String,
    max_mib: u64,
) -> Result<Zeroizing<String>, FileError> {
    let max_bytes = max_mib * 1024 * 1024;
    let mut bytes = Zeroizing::new(Vec::new());
    if let Err(source) = reader.take(max_bytes + 1).read_to_end(&mut bytes) {
        return Err(FileError::Io { name, source });
    }
    if bytes.len() as u64 > max_bytes {
        return Err(FileError::TooLarge { name, max_mib });
    }
    decode(&bytes).map_err(|source| FileError::NotText { name, source })
}

/// Decodes UTF-8 with or without a byte order mark, or UTF-16 with one, as Windows PowerShell
/// writes it.
pub fn decode(bytes: &[u8]) -> Result<Zeroizing<String>, DecodeError> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    let text = Zeroizing::new(text.into_owned());
    let line_at = |offset: usize| text[..offset].split('\n').count();

    if is_malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        return Err(DecodeError::Malformed { line: line_at(offset), encoding: encoding.name() });
    }
    if let Some(offset) = text.find('\0') {
        return Err(DecodeError::Nul { line: line_at(offset) });
    }
    for (offset, _) in text.match_indices('\r') {
        if !text[offset..].starts_with("\r\n") {
            return Err(DecodeError::LoneCarriageReturn { line: line_at(offset) });
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf8_and_utf16_give_the_same_text() {
        let text = "K='é𝄞\u{fffd}'\r\n";
        let with_bom = format!("\u{feff}{text}");
        let encodings: [Vec<u8>; 4] = [
            text.into(),
            with_bom.clone().into(),
            with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for bytes in encodings {
            assert_eq!(decode(&bytes).unwrap().as_str(), text);
        }
    }

    #[test]
    fn bytes_that_are_not_text_are_refused_with_their_line() {
        let malformed = |line, encoding| DecodeError::Malformed { line, encoding };
        let cases: [(&[u8], DecodeError); 5] = [
            (b"A=1\nK=value\xff", malformed(2, "UTF-8")),
            (b"\xff\xfeK\0=", malformed(1, "UTF-16LE")),
            (b"\xfe\xff\0\n\xd8\0\0K", malformed(2, "UTF-16BE")),
            (b"K\0=\0c\0", DecodeError::Nul { line: 1 }),
            (b"K=value\rB=2", DecodeError::LoneCarriageReturn { line: 1 }),
        ];
        for (bytes, expected) in cases {
            assert_eq!(decode(bytes).err(), Some(expected));
        }
    }
}
