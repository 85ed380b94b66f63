//! The journal's bytes: JSON Lines, a header and then records, each with a checksum.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::domain::{ErrorKind, Problem};
use crate::machine::{Header, Record, Rotation};

const FORMAT: u32 = 1;
/// A rotation of 200 parameters and its rollback write about 0.5 MiB.
pub const LARGEST_MIB: u64 = 64;
const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Deserialize)]
struct Line<'a> {
    crc32: &'a str,
    #[serde(borrow, alias = "header")]
    record: &'a RawValue,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Unreadable {
    #[error("it has format {0}, and this version of changeover knows format {FORMAT}")]
    Newer(u32),
    #[error("line {line} is damaged: {how}")]
    Damaged { line: usize, how: String },
}

#[derive(Debug)]
pub struct Replay {
    pub rotation: Rotation,
    pub records: Vec<Record>,
    /// The bytes up to here are good; what follows is a torn record.
    pub good: usize,
}

pub fn whole(header: &Header, records: &[Record]) -> Result<String, Problem> {
    Ok(format!("{{\"format\":{FORMAT},{}}}\n{}", sealed("header", header)?, lines(records, 0)?))
}

/// For a journal that has `before` records.
pub fn lines(records: &[Record], before: u64) -> Result<String, Problem> {
    let line = |(record, expected): (&Record, u64)| match record.seq {
        seq if seq == expected => Ok(format!("{{{}}}\n", sealed("record", record)?)),
        seq => Err(ErrorKind::Error.problem(format!("record {seq} came in place of {expected}"))),
    };
    records.iter().zip(before + 1..).map(line).collect()
}

fn sealed(field: &str, content: &impl Serialize) -> Result<String, Problem> {
    let json = serde_json::to_string(content)
        .map_err(|error| ErrorKind::Error.problem(format!("this cannot be journaled: {error}")))?;
    Ok(format!("\"crc32\":\"{}\",\"{field}\":{json}", checksum(&json)))
}

pub(super) fn checksum(json: &str) -> String {
    format!("{:08x}", crc32fast::hash(json.as_bytes()))
}

pub fn unreadable(place: &str, cause: impl ToString) -> Problem {
    ErrorKind::Error.problem(format!("cannot read the journal {place}")).because(cause.to_string())
}

pub fn check_size(bytes: u64, place: &str) -> Result<(), Problem> {
    if bytes <= LARGEST_MIB << 20 {
        return Ok(());
    }
    let cause = format!("it is larger than {LARGEST_MIB} MiB, which no journal is");
    Err(unreadable(place, cause).next("Move it away."))
}

/// `id` is the rotation that its place says it is of.
pub fn open(bytes: &[u8], id: Option<&str>, place: &str) -> Result<Replay, Problem> {
    check_size(bytes.len() as u64, place)?;
    match (replay(bytes), id) {
        (Ok(Replay { rotation, .. }), Some(id)) if rotation.id() != id => {
            Err(unreadable(place, format!("it is the journal of rotation {}", rotation.id()))
                .next("Give it its first name back, or move it away."))
        }
        (Ok(replay), _) => Ok(replay),
        (Err(error @ Unreadable::Newer(_)), _) => {
            Err(unreadable(place, error).next("The file was left alone. Upgrade changeover."))
        }
        (Err(error), None) => {
            Err(unreadable(place, error).next("Copy the file again, as it was exported."))
        }
        (Err(error), Some(id)) => Err(unreadable(place, error).next(format!(
            "The file was left alone. Restore it from a backup, or move it away; what the \
             rotation made in AWS is tagged changeover:rotation={id}."
        ))),
    }
}

fn replay(bytes: &[u8]) -> Result<Replay, Unreadable> {
    let text = bytes.strip_prefix(BOM).unwrap_or(bytes);
    let mut end = bytes.len() - text.len();
    let lines = text.split_inclusive(|&byte| byte == b'\n').zip(1..).map(|(line, number)| {
        end += line.len();
        (line, number, end)
    });
    let mut lines = lines.filter(|(line, ..)| !line.trim_ascii().is_empty()).peekable();
    let damaged = |line, how: &dyn ToString| Unreadable::Damaged { line, how: how.to_string() };

    let (first, number, mut good) = lines.next().ok_or_else(|| damaged(1, &"the file is empty"))?;
    match serde_json::from_slice(first) {
        Ok(Version { format: FORMAT }) => {}
        Ok(Version { format }) if format > FORMAT => return Err(Unreadable::Newer(format)),
        _ => return Err(damaged(number, &"it is not a journal's header")),
    }
    let header: Header = unseal(first).map_err(|how| damaged(number, &how))?;
    // It becomes a file's name, and a word in commands.
    if !(1..=32).contains(&header.id.len())
        || !header.id.chars().all(|c| c.is_ascii_digit() || c.is_ascii_lowercase())
    {
        return Err(damaged(number, &"its id is not made of letters and digits"));
    }
    let (mut rotation, mut records) = (Rotation::new(header), Vec::new());
    while let Some((line, number, end)) = lines.next() {
        match unseal(line) {
            Ok(record) => {
                rotation.apply(&record).map_err(|how| damaged(number, &how))?;
                records.push(record);
            }
            Err(_) if lines.peek().is_none() && is_torn(line) => break,
            Err(how) => return Err(damaged(number, &how)),
        }
        good = end;
    }
    Ok(Replay { rotation, records, good })
}

fn unseal<T: DeserializeOwned>(line: &[u8]) -> Result<T, &'static str> {
    let Line { crc32, record } = serde_json::from_slice(line).map_err(|_| "it is not a record")?;
    if !crc32.eq_ignore_ascii_case(&checksum(record.get())) {
        return Err("its checksum does not match");
    }
    serde_json::from_str(record.get())
        .map_err(|_| "this version of changeover does not know what it says")
}

/// A write that was cut off leaves a beginning, or zeros. A whole line that is wrong may be the
/// intent of a write that did reach AWS, and dropping it would hide that write.
fn is_torn(line: &[u8]) -> bool {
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
        whole(&header(), &[record(1), record(2)]).unwrap()
    }

    fn records(bytes: impl AsRef<[u8]>) -> Result<u64, Unreadable> {
        replay(bytes.as_ref()).map(|replay| replay.rotation.records())
    }

    #[test]
    fn a_last_record_torn_at_any_byte_is_dropped() {
        let journal = journal();
        let start = journal.trim_end().rfind('\n').unwrap() + 1;
        for cut in start..journal.len() - 1 {
            for filler in ["", "\0\0\0\n"] {
                let replay = replay(format!("{}{filler}", &journal[..cut]).as_bytes()).unwrap();
                assert_eq!((replay.rotation.records(), replay.good), (1, start), "cut at {cut}");
            }
        }
        assert_eq!(records(journal.trim_end()), Ok(2));
    }

    #[test]
    fn a_changed_byte_in_a_whole_line_is_reported_by_line() {
        let journal = journal();
        for (line, from, to) in
            [(1, "/new/a", "/new/x"), (2, "\"seq\":1", "\"seq\":7"), (3, "\"seq\":2", "\"seq\":7")]
        {
            let how = "its checksum does not match".to_owned();
            assert_eq!(
                records(journal.replacen(from, to, 1)),
                Err(Unreadable::Damaged { line, how })
            );
        }
    }

    #[test]
    fn a_missing_record_is_damage() {
        let journal = journal();
        let lines: Vec<_> = journal.split_inclusive('\n').collect();
        assert!(matches!(
            records([lines[0], lines[2]].concat()),
            Err(Unreadable::Damaged { line: 2, .. })
        ));
    }

    #[test]
    fn an_id_cannot_lead_out_of_the_folder() {
        let journal = whole(&Header { id: "../x".into(), ..header() }, &[]).unwrap();
        assert!(matches!(records(journal), Err(Unreadable::Damaged { line: 1, .. })));
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        assert_eq!(records("{\"format\":2,\"anything\":true}\n"), Err(Unreadable::Newer(2)));
    }

    #[test]
    fn a_journal_that_went_through_an_editor_still_opens() {
        assert_eq!(records(format!("\u{feff}\r\n{}", journal().replace('\n', " \r\n\r\n"))), Ok(2));
    }

    #[test]
    fn no_byte_anywhere_causes_a_panic_or_another_rotation() {
        let journal = journal().into_bytes();
        for at in 0..journal.len() {
            for byte in [0, b'\n', b'"', b'9', 0xff] {
                let mut bytes = journal.clone();
                bytes[at] = byte;
                if let Ok(replay) = replay(&bytes) {
                    assert_eq!(*replay.rotation.header, header());
                }
            }
        }
    }
}
