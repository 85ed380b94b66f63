//! The file format of a journal: JSON Lines, with a header and then records, each with a checksum.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use super::error::unreadable;
use super::error::{Damage, StoreError, UnreadableJournal, UnreadableReason};
use crate::machine::{Header, Record, Rotation};

/// The format of new journals. Every earlier format is a subset of it.
const FORMAT_VERSION: u32 = 2;
const MAX_MIB: u64 = 64;
/// The size of the largest journal that is read. A rotation of 200 secrets and its rollback write
/// about 0.5 MiB.
pub const MAX_BYTES: u64 = MAX_MIB << 20;
const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// The one field of the first line that every format version has.
#[derive(Deserialize)]
struct FormatVersion<T = u32> {
    format: T,
}

/// One line of a journal. The content stays raw, because the checksum covers its exact text.
#[derive(Deserialize)]
struct ChecksummedLine<'a> {
    crc32: &'a str,
    #[serde(borrow, rename = "record", alias = "header")]
    content: &'a RawValue,
}

/// A line that is not blank, and its position in the journal.
struct RawLine<'a> {
    bytes: &'a [u8],
    number: usize,
    end_offset: usize,
}

impl RawLine<'_> {
    fn damaged(&self, damage: Damage) -> UnreadableReason {
        UnreadableReason::Damaged { line: self.number, damage }
    }
}

/// The result of reading a journal and applying its records in order.
#[derive(Debug)]
pub struct Replay {
    /// The rotation after its last record.
    pub rotation: Rotation,
    /// Every complete record.
    pub records: Vec<Record>,
    /// How many bytes the header and the complete records take. Anything after that is blank, or
    /// is a record whose write was interrupted.
    pub valid_length: usize,
}

/// Encodes a whole journal.
pub fn encode_journal(header: &Header, records: &[Record]) -> Result<String, StoreError> {
    let header = encode_with_checksum("header", header)?;
    let records = encode_records(records, 0)?;
    Ok(format!("{{\"format\":{FORMAT_VERSION},{header}}}\n{records}"))
}

/// Encodes the lines to append to a journal that already has `record_count` records.
pub(super) fn encode_records(records: &[Record], record_count: u64) -> Result<String, StoreError> {
    let mut text = String::new();
    for (record, expected) in records.iter().zip(record_count + 1..) {
        if record.seq != expected {
            return Err(StoreError::OutOfSequence { expected, found: record.seq });
        }
        text += &format!("{{{}}}\n", encode_with_checksum("record", record)?);
    }
    Ok(text)
}

/// Returns two JSON fields, without braces: the checksum, and `content` under `key`.
fn encode_with_checksum(key: &str, content: &impl Serialize) -> Result<String, StoreError> {
    let json = serde_json::to_string(content).map_err(StoreError::Serialize)?;
    Ok(format!("\"crc32\":\"{}\",\"{key}\":{json}", checksum(&json)))
}

/// Returns the CRC-32 of `json` as eight hexadecimal digits.
pub(super) fn checksum(json: &str) -> String {
    format!("{:08x}", crc32fast::hash(json.as_bytes()))
}

/// Fails if a journal of `size` bytes is too large to read.
pub(super) fn check_size(size: u64) -> Result<(), UnreadableReason> {
    if size > MAX_BYTES {
        return Err(UnreadableReason::TooLarge { limit_mib: MAX_MIB });
    }
    Ok(())
}

/// Decodes and replays a journal.
///
/// `id` is the ID that the journal is stored under, if any, and its header must agree. `location`
/// is its path or URL, for error messages.
pub fn decode_journal(
    bytes: &[u8],
    id: Option<&str>,
    location: &str,
) -> Result<Replay, UnreadableJournal> {
    let error = |reason| UnreadableJournal::new(location, id, reason);
    check_size(bytes.len() as u64).map_err(error)?;
    let replay = replay(bytes).map_err(error)?;
    if id.is_some_and(|id| replay.rotation.id() != id) {
        return Err(error(UnreadableReason::WrongRotation(replay.rotation.id().into())));
    }
    Ok(replay)
}

/// Returns the offset and the new value of the one byte that marks a valid journal as being in the
/// current format, unless it already is. No checksum covers that byte.
///
/// It must be written before any record is appended. An earlier version then asks to be upgraded,
/// instead of reporting a record that it does not know as damage.
pub(super) fn upgrade(bytes: &[u8]) -> Option<(usize, u8)> {
    let line = non_blank_lines(bytes).next()?;
    let FormatVersion::<&RawValue> { format } = serde_json::from_slice(line.bytes).ok()?;
    let [digit] = format.get().as_bytes() else { return None };
    let current = b'0' + FORMAT_VERSION as u8;
    (*digit != current).then_some((bytes.element_offset(digit)?, current))
}

fn replay(bytes: &[u8]) -> Result<Replay, UnreadableReason> {
    let mut lines = non_blank_lines(bytes).peekable();
    let Some(first_line) = lines.next() else {
        return Err(UnreadableReason::Damaged { line: 1, damage: Damage::EmptyFile });
    };
    let mut rotation = decode_header(&first_line)?;
    let mut records = Vec::new();
    let mut valid_length = first_line.end_offset;
    while let Some(line) = lines.next() {
        let record = match decode_line(line.bytes) {
            Ok(record) => record,
            Err(_) if lines.peek().is_none() && is_partly_written(line.bytes) => break,
            Err(damage) => return Err(line.damaged(damage)),
        };
        rotation
            .apply(&record)
            .map_err(|error| line.damaged(Damage::IllegalEvent(error.into())))?;
        records.push(record);
        valid_length = line.end_offset;
    }
    Ok(Replay { rotation, records, valid_length })
}

/// Splits a journal into lines. It stays in bytes, because appending needs exact file offsets.
fn non_blank_lines(bytes: &[u8]) -> impl Iterator<Item = RawLine<'_>> {
    let content = bytes.strip_prefix(UTF8_BOM).unwrap_or(bytes);
    let mut end_offset = bytes.len() - content.len();
    let numbered = content.split_inclusive(|&byte| byte == b'\n').zip(1..);
    let lines = numbered.map(move |(bytes, number)| {
        end_offset += bytes.len();
        RawLine { bytes, number, end_offset }
    });
    lines.filter(|line| !line.bytes.trim_ascii().is_empty())
}

/// Decodes the first line, and returns the rotation as it was before its first record.
fn decode_header(line: &RawLine<'_>) -> Result<Rotation, UnreadableReason> {
    match serde_json::from_slice(line.bytes) {
        Ok(FormatVersion { format: 1..=FORMAT_VERSION }) => {}
        Ok(FormatVersion { format }) if format > FORMAT_VERSION => {
            return Err(UnreadableReason::NewerFormat { found: format, supported: FORMAT_VERSION });
        }
        _ => return Err(line.damaged(Damage::NotAHeader)),
    }
    let header: Header = decode_line(line.bytes).map_err(|damage| line.damaged(damage))?;
    // The ID is used as a file name, and as an argument in the commands that are suggested.
    let is_valid_id = (1..=32).contains(&header.id.len())
        && header.id.chars().all(|c| c.is_ascii_digit() || c.is_ascii_lowercase());
    if !is_valid_id {
        return Err(line.damaged(Damage::InvalidId));
    }
    Ok(Rotation::new(header))
}

/// Checks a line's checksum, and parses its content.
fn decode_line<T: DeserializeOwned>(line: &[u8]) -> Result<T, Damage> {
    let ChecksummedLine { crc32, content } =
        serde_json::from_slice(line).map_err(|_| Damage::NotARecord)?;
    if !crc32.eq_ignore_ascii_case(&checksum(content.get())) {
        return Err(Damage::ChecksumMismatch);
    }
    serde_json::from_str(content.get()).map_err(|_| Damage::UnknownContent)
}

/// Returns whether `line` is what an interrupted write leaves: the start of a line, or zero bytes.
///
/// A complete but invalid line does not count. It may record the intent of a write that did reach
/// AWS, and dropping it would hide that write.
fn is_partly_written(line: &[u8]) -> bool {
    match serde_json::from_slice::<serde::de::IgnoredAny>(line.trim_ascii_end()) {
        Ok(_) => false,
        Err(error) => error.is_eof() || line.contains(&0) || !line.ends_with(b"\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tests::header;
    use crate::machine::{Event, StopReason};

    fn journal() -> String {
        let event = Event::Stopped(StopReason::Interrupted);
        let record = |seq| Record { seq, at: header().started_at, event: event.clone() };
        encode_journal(&header(), &[record(1), record(2)]).unwrap()
    }

    fn count_records(journal: &str) -> u64 {
        replay(journal.as_bytes()).unwrap().rotation.record_count()
    }

    fn find_damage(journal: &str) -> (usize, Damage) {
        match replay(journal.as_bytes()) {
            Err(UnreadableReason::Damaged { line, damage }) => (line, damage),
            other => panic!("expected damage, got {other:?}"),
        }
    }

    #[test]
    fn a_last_record_truncated_at_any_byte_is_dropped() {
        let journal = journal();
        let last_line_start = journal.trim_end().rfind('\n').unwrap() + 1;
        for length in last_line_start..journal.len() - 1 {
            for filler in ["", "\0\0\0\n"] {
                let replay = replay(format!("{}{filler}", &journal[..length]).as_bytes()).unwrap();
                assert_eq!(replay.rotation.record_count(), 1, "truncated at {length}");
                assert_eq!(replay.valid_length, last_line_start, "truncated at {length}");
            }
        }
        assert_eq!(count_records(journal.trim_end()), 2);
    }

    #[test]
    fn a_changed_byte_is_reported_with_its_line_number() {
        let journal = journal();
        for (changed_line, from, to) in
            [(1, "/new/a", "/new/x"), (2, "\"seq\":1", "\"seq\":7"), (3, "\"seq\":2", "\"seq\":7")]
        {
            let (line, damage) = find_damage(&journal.replacen(from, to, 1));
            assert_eq!(line, changed_line);
            assert!(matches!(damage, Damage::ChecksumMismatch));
        }
    }

    #[test]
    fn a_missing_record_is_reported_as_damage() {
        let journal = journal();
        let lines: Vec<_> = journal.split_inclusive('\n').collect();
        let without_first_record = [lines[0], lines[2]].concat();
        assert!(matches!(find_damage(&without_first_record), (2, Damage::IllegalEvent(_))));
    }

    #[test]
    fn an_id_that_is_a_path_is_rejected() {
        let journal = encode_journal(&Header { id: "../x".into(), ..header() }, &[]).unwrap();
        assert!(matches!(find_damage(&journal), (1, Damage::InvalidId)));
    }

    #[test]
    fn a_newer_format_is_not_reported_as_damage() {
        let result = replay(b"{\"format\":3,\"anything\":true}\n");
        assert!(matches!(result, Err(UnreadableReason::NewerFormat { found: 3, .. })));
    }

    #[test]
    fn a_byte_order_mark_and_blank_lines_from_an_editor_are_accepted() {
        let edited = format!("\u{feff}\r\n{}", journal().replace('\n', " \r\n\r\n"));
        assert_eq!(count_records(&edited), 2);
    }

    #[test]
    fn no_corrupted_byte_causes_a_panic_or_changes_the_header() {
        let journal = journal().into_bytes();
        for offset in 0..journal.len() {
            for byte in [0, b'\n', b'"', b'9', 0xff] {
                let mut bytes = journal.clone();
                bytes[offset] = byte;
                if let Ok(replay) = replay(&bytes) {
                    assert_eq!(*replay.rotation.header, header());
                }
            }
        }
    }
}
