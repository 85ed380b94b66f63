//! Fuzzes each of our parsers with seeded mutations of valid input.
//!
//! No parser may panic, and no error may contain a secret value.

use serde_json::{Value, json};

use super::iac::plans;
use super::rng::Rng;
use super::secrecy::SECRET_MARKER;
use super::world::World;
use crate::domain::{Account, AppSpec, Problem, Reference, RevisionArn, SecretName, SecretValue};
use crate::input::plan::Config;
use crate::input::{ValuesFile, read_iac_plan};
use crate::store::format;

/// Text that is likely to confuse a parser. Mutations insert it at random positions.
#[rustfmt::skip]
const SPECIAL_TOKENS: [&str; 27] = [
    "\n", "\r\n", "\r", " ", "\t", "\"", "'", "\\", "#", "=", ":", "/", "-", "{", "}", "[", "]",
    ",", "$", "\0", "\u{feff}", "é", "\u{1b}", "9999999999999999999999", "\u{a0}", "“", "`",
];

/// Returns one seeded generator for each test case. The `FUZZ_CASES` variable sets how many.
fn cases() -> impl Iterator<Item = Rng> {
    let count = std::env::var("FUZZ_CASES").map_or(2000, |count| count.parse().unwrap());
    (0..count).map(Rng::new)
}

/// Applies up to four random edits to `sample`. Each deletes, repeats, replaces or inserts bytes.
fn mutate(sample: &str, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.as_bytes().to_vec();
    for _ in 0..=rng.below(4) {
        let start = rng.below(bytes.len() + 1);
        let end = bytes.len().min(start + rng.below(12));
        let (range, replacement) = match rng.below(5) {
            0 => (start..end, Vec::new()),
            1 => (start..start, bytes[start..end].repeat(rng.pick(&[1, 2, 200]))),
            2 => (start..end, vec![rng.below(256) as u8]),
            _ => (start..start, rng.pick(&SPECIAL_TOKENS).into()),
        };
        bytes.splice(range, replacement);
    }
    bytes
}

/// Mutates a random one of `samples`, and returns it as valid UTF-8.
fn mutate_text(samples: &[&str], rng: &mut Rng) -> String {
    String::from_utf8_lossy(&mutate(rng.pick(samples), rng)).into()
}

/// Returns a random node of a JSON tree, which may be its root.
fn random_node<'a>(value: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    let child_count = match value {
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        _ => 0,
    };
    if child_count == 0 || rng.one_in(8) {
        return value;
    }
    let index = rng.below(child_count);
    let child = match value {
        Value::Array(items) => &mut items[index],
        _ => value.as_object_mut().unwrap().values_mut().nth(index).unwrap(),
    };
    random_node(child, rng)
}

/// Returns the header and the records of a journal, without their checksums.
fn journal_entries(journal: &str) -> Vec<Value> {
    let parse_entry = |line| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        if line["header"].is_null() { line["record"].take() } else { line["header"].take() }
    };
    journal.lines().map(parse_entry).collect()
}

/// Writes a header and records as a journal with correct checksums.
fn encode_with_checksums(entries: &[Value]) -> String {
    let mut journal = String::new();
    for (index, entry) in entries.iter().enumerate() {
        let field = if index == 0 { r#""format":1,"header""# } else { r#""record""# };
        let checksum = crc32fast::hash(entry.to_string().as_bytes());
        journal += &format!("{{\"crc32\":\"{checksum:08x}\",{field}:{entry}}}\n");
    }
    journal
}

#[test]
fn errors_and_notices_about_a_value_file_never_contain_a_value() {
    // Each `@` is replaced with this value after the mutation, so that the value is always intact.
    const VALUE: &str = "c4NaRy7q2Zx9";
    const SAMPLES: [&str; 5] = [
        "# note\nA=@\nexport B='@'\nC=\"@\" # note\n",
        "A=\"@\n@==\n@==\n\"\r\nB = @\r\n",
        "A='-----BEGIN KEY-----\n@\n@=\n-----END KEY-----'\n",
        r#"{"A": "@", "B": "@"}"#,
        concat!(
            r#"{"Parameters": [{"Name": "/a/B", "Type": "SecureString", "Value": "@"}], "#,
            r#""NextToken": null}"#,
        ),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut accepted = 0;
    let mut rejected = 0;
    for mut rng in cases() {
        let bytes = mutate(rng.pick(&SAMPLES), &mut rng);
        let pieces: Vec<&[u8]> = bytes.split(|byte| *byte == b'@').collect();
        std::fs::write(&file, pieces.join(VALUE.as_bytes())).unwrap();
        let checked = ValuesFile::read(file.path()).and_then(|file| file.issues.check(|_| true));
        let message = match checked {
            Ok(warnings) => {
                accepted += 1;
                warnings.concat()
            }
            Err(error) => {
                rejected += 1;
                let debug_form = format!("{error:?}");
                format!("{debug_form} {:?}", Problem::from(error))
            }
        };
        assert!(!message.contains(VALUE), "{:?}: {message}", String::from_utf8_lossy(&bytes));
    }
    assert!(accepted > 0 && rejected > 0, "{accepted} accepted, {rejected} rejected");
}

#[test]
fn errors_about_a_terraform_plan_or_a_pulumi_preview_never_contain_a_value() {
    let inputs = plans::parameter("/a", "value");
    let step = plans::step("update", "aws:ssm/parameter:Parameter", "a", [inputs.clone(), inputs]);
    let samples = [plans::terraform(&plans::rename_changes()), json!({"steps": [step]})];
    let replacements =
        [json!(null), json!([]), json!({}), json!(1), json!(format!("{SECRET_MARKER} !"))];
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut accepted = 0;
    let mut rejected = 0;
    for mut rng in cases() {
        let mut plan = rng.pick(&samples);
        *random_node(&mut plan, &mut rng) = rng.pick(&replacements);
        let text = plan.to_string();
        let bytes = if rng.one_in(3) { mutate(&text, &mut rng) } else { text.into_bytes() };
        std::fs::write(&file, bytes).unwrap();
        match read_iac_plan(file.path()) {
            Ok(_) => accepted += 1,
            Err(problem) => {
                rejected += 1;
                assert!(!format!("{problem:?}").contains(SECRET_MARKER), "{problem:?}");
                assert!(problem.next.is_some(), "{problem:?}");
            }
        }
    }
    assert!(accepted > 0 && rejected > 0, "{accepted} accepted, {rejected} rejected");
}

#[test]
fn every_error_about_a_plan_file_has_a_next_step() {
    let samples = [
        include_str!("../../assets/examples/base.toml"),
        include_str!("../../assets/examples/postgres/plan.toml"),
        include_str!("../../assets/examples/rotators.toml"),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut accepted = 0;
    for mut rng in cases() {
        std::fs::write(&file, mutate(rng.pick(&samples), &mut rng)).unwrap();
        match Config::default().load_plan(Some(file.path()), Some("prod")) {
            Ok(_) => accepted += 1,
            Err(error) => {
                let problem = Problem::from(error);
                assert!(problem.next.is_some(), "no next step: {problem:?}");
            }
        }
    }
    assert!(accepted > 0);
}

#[test]
fn a_rewritten_reference_refers_to_the_new_name() {
    const SAMPLES: [&str; 4] = [
        "/prod/api/db",
        "arn:aws:ssm:eu-west-1:123456789012:parameter/prod/db:3",
        "arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-Ab12Cd:password:AWSCURRENT:",
        "secretsmanager:prod/db",
    ];
    let account = Account::example();
    let new_name = SecretName::parse("/new/name").unwrap();
    for mut rng in cases() {
        let text = mutate_text(&SAMPLES, &mut rng);
        if let Ok(name) = SecretName::parse(&text) {
            assert_eq!(SecretName::parse(name.as_str()).unwrap(), name);
            assert_ne!(name.next_in_sequence(), name);
        }
        for reference in [
            Reference::parse(&text, &account),
            Reference::parse_secrets_manager_id(&text, &account),
        ] {
            if reference.name().is_some() && reference.unsupported_reason().is_none() {
                let rewritten = reference.format_for(&new_name, &account);
                let parsed = Reference::parse(&rewritten, &account);
                assert_eq!(parsed.name(), Some(&new_name), "{text:?}");
            }
        }
    }
}

#[test]
fn replacing_a_json_key_or_the_revision_of_an_app_spec_changes_nothing_else() {
    const JSON_SECRETS: [&str; 1] = [r#"{"a": [1, {"k": "x"}], "k": "old", "z": null}"#];
    const APP_SPECS: [&str; 2] =
        ["Properties:\n  TaskDefinition: 'api:1' # old\n", r#"{"TaskDefinition":"a\/api:1"}"#];
    let new_value = SecretValue::new("n\"é");
    let revision = RevisionArn("arn:aws:ecs:r:1:task-definition/api:2".into());
    for mut rng in cases() {
        let text = mutate_text(&JSON_SECRETS, &mut rng);
        if let Some(changed) = SecretValue::new(text.clone()).with_json_value("k", &new_value)
            && let Ok(mut expected) = serde_json::from_str::<Value>(&text)
        {
            expected["k"] = new_value.expose().into();
            assert_eq!(serde_json::from_str::<Value>(changed.expose()).unwrap(), expected);
        }
        if let Ok(spec) = AppSpec::parse(&mutate_text(&APP_SPECS, &mut rng)) {
            let rewritten = AppSpec::parse(&spec.text_with_revision(&revision)).unwrap();
            assert_eq!(rewritten.revision(), revision);
        }
    }
}

/// The checksums are recomputed, because otherwise they would reject nearly every mutation before
/// the rest of the parser sees it.
#[tokio::test(start_paused = true)]
async fn a_corrupt_journal_causes_no_panic_and_prints_no_escape_sequence() {
    let world = World::small();
    let original = journal_entries(include_str!("journals/format-1.jsonl"));
    let mut accepted = 0;
    for mut rng in cases().step_by(10) {
        let mut entries = original[..=rng.below(original.len())].to_vec();
        for _ in 0..=rng.below(2) {
            // Replace part of the header or the last record, perhaps with part of another entry.
            let source = rng.below(entries.len());
            let target = rng.pick(&[0, entries.len() - 1]);
            let copied_node = random_node(&mut entries[source].clone(), &mut rng).take();
            let replacements =
                [copied_node, Value::Null, json!([]), u64::MAX.into(), "é\u{1b}[2J".into()];
            *random_node(&mut entries[target], &mut rng) = rng.pick(&replacements);
        }
        let journal = encode_with_checksums(&entries);
        // Damaged bytes may be accepted or rejected, but must not cause a panic.
        format::decode_journal(&mutate(&journal, &mut rng), None, "here").ok();
        if format::decode_journal(journal.as_bytes(), None, "here").is_ok() {
            accepted += 1;
        }
        std::fs::write(world.folder.path().join("f25b35nj.jsonl"), journal).unwrap();
        for command in ["status --full f25b35nj", "report f25b35nj", "list --json"] {
            assert!(!world.run(command).await.combined().contains('\u{1b}'));
        }
    }
    assert!(accepted > 0);
}
