//! Seeded mutations of good input, for each parser of our own: no panic, and no value in an error.

use serde_json::Value;

use super::rng::Rng;
use super::world::World;
use crate::domain::{Account, AppSpec, Reference, RevisionArn, SecretName, SecretValue};
use crate::input::ValueFile;
use crate::input::plan::Config;
use crate::store::format;

const PIECES: [&str; 24] = [
    "\n",
    "\r\n",
    "\r",
    " ",
    "\t",
    "\"",
    "'",
    "\\",
    "#",
    "=",
    ":",
    "/",
    "-",
    "{",
    "}",
    "[",
    "]",
    ",",
    "$",
    "\0",
    "\u{feff}",
    "é",
    "\u{1b}",
    "9999999999999999999999",
];

/// `FUZZ_CASES` sets how many.
fn cases() -> impl Iterator<Item = Rng> {
    (0..std::env::var("FUZZ_CASES").map_or(2000, |count| count.parse().unwrap())).map(Rng::new)
}

fn mutated(sample: &str, luck: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.as_bytes().to_vec();
    for _ in 0..=luck.below(4) {
        let at = luck.below(bytes.len() + 1);
        let end = bytes.len().min(at + luck.below(12));
        let (range, with) = match luck.below(5) {
            0 => (at..end, Vec::new()),
            1 => (at..at, bytes[at..end].repeat(luck.pick(&[1, 2, 200]))),
            2 => (at..end, vec![luck.below(256) as u8]),
            _ => (at..at, luck.pick(&PIECES).into()),
        };
        bytes.splice(range, with);
    }
    bytes
}

fn mutated_text(samples: &[&str], luck: &mut Rng) -> String {
    String::from_utf8_lossy(&mutated(luck.pick(samples), luck)).into()
}

#[test]
fn value_files() {
    // Each `@` is a value. It goes in after the mutation, so it is whole wherever it ends up.
    const VALUE: &str = "c4NaRy7q2Zx9";
    const SAMPLES: [&str; 5] = [
        "# note\nA=@\nexport B='@'\nC=\"@\" # note\n",
        "A=\"@\n@==\n@==\n\"\r\nB = @\r\n",
        "A='-----BEGIN KEY-----\n@\n@=\n-----END KEY-----'\n",
        r#"{"A": "@", "B": "@"}"#,
        r#"{"Parameters": [{"Name": "/a/B", "Type": "SecureString", "Value": "@"}], "NextToken": null}"#,
    ];
    let (file, mut outcomes) = (tempfile::NamedTempFile::new().unwrap(), [0, 0]);
    for mut luck in cases() {
        let bytes = mutated(luck.pick(&SAMPLES), &mut luck);
        std::fs::write(
            &file,
            Vec::from_iter(bytes.split(|byte| *byte == b'@')).join(VALUE.as_bytes()),
        )
        .unwrap();
        let read = ValueFile::read(file.path());
        outcomes[usize::from(read.is_ok())] += 1;
        let shown = read.map_or_else(|problem| format!("{problem:?}"), |it| it.notices.concat());
        assert!(!shown.contains(VALUE), "{:?}: {shown}", String::from_utf8_lossy(&bytes));
    }
    assert!(outcomes.iter().all(|count| *count > 0), "{outcomes:?}");
}

#[test]
fn plan_files() {
    let samples = [
        include_str!("../../assets/examples/base.toml"),
        include_str!("../../assets/examples/postgres/plan.toml"),
    ];
    let (file, mut read) = (tempfile::NamedTempFile::new().unwrap(), 0);
    for mut luck in cases() {
        std::fs::write(&file, mutated(luck.pick(&samples), &mut luck)).unwrap();
        match Config::default().load_plan(Some(file.path()), Some("prod")) {
            Ok(_) => read += 1,
            Err(error) => {
                let problem = crate::domain::Problem::from(error);
                assert!(problem.next.is_some(), "no next step: {problem:?}");
            }
        }
    }
    assert!(read > 0);
}

#[test]
fn references_keep_their_meaning_when_they_are_rewritten() {
    const SAMPLES: [&str; 4] = [
        "/prod/api/db",
        "arn:aws:ssm:eu-west-1:123456789012:parameter/prod/db:3",
        "arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-Ab12Cd:password:AWSCURRENT:",
        "secretsmanager:prod/db",
    ];
    let (here, new) = (Account::example(), SecretName::parse("/new/name").unwrap());
    for mut luck in cases() {
        let text = mutated_text(&SAMPLES, &mut luck);
        if let Ok(name) = SecretName::parse(&text) {
            assert_eq!(SecretName::parse(name.as_str()).unwrap(), name);
            assert_ne!(name.next_in_sequence(), name);
        }
        for reference in
            [Reference::parse(&text, &here), Reference::parse_secrets_manager_id(&text, &here)]
        {
            if reference.name().is_some() && reference.unsupported_reason().is_none() {
                assert_eq!(
                    Reference::parse(&reference.format_for(&new, &here), &here).name(),
                    Some(&new),
                    "{text:?}"
                );
            }
        }
    }
}

#[test]
fn one_key_of_a_secret_or_the_revision_of_an_app_spec_is_all_that_changes() {
    let (new, revision) =
        (SecretValue::new("n\"é"), RevisionArn("arn:aws:ecs:r:1:task-definition/api:2".into()));
    for mut luck in cases() {
        let text = mutated_text(&[r#"{"a": [1, {"k": "x"}], "k": "old", "z": null}"#], &mut luck);
        if let Some(changed) = SecretValue::new(text.clone()).with_json_value("k", &new)
            && let Ok(mut wanted) = serde_json::from_str::<Value>(&text)
        {
            wanted["k"] = new.expose().into();
            assert_eq!(serde_json::from_str::<Value>(changed.expose()).unwrap(), wanted);
        }
        let samples =
            ["Properties:\n  TaskDefinition: 'api:1' # old\n", r#"{"TaskDefinition":"a\/api:1"}"#];
        if let Ok(spec) = AppSpec::parse(&mutated_text(&samples, &mut luck)) {
            assert_eq!(
                AppSpec::parse(&spec.text_with_revision(&revision)).unwrap().revision(),
                revision
            );
        }
    }
}

/// The checksums are made anew, or they would stop nearly every mutation at the door.
#[tokio::test(start_paused = true)]
async fn journals() {
    let (world, mut opened) = (World::small(), 0);
    let lines = include_str!("journals/format-1.jsonl").lines();
    let contents: Vec<Value> = Vec::from_iter(lines.map(|line| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        if line["header"].is_null() { line["record"].take() } else { line["header"].take() }
    }));
    for mut luck in cases().step_by(10) {
        let mut contents = contents[..=luck.below(contents.len())].to_vec();
        for _ in 0..=luck.below(2) {
            let (from, to) = (luck.below(contents.len()), luck.pick(&[0, contents.len() - 1]));
            let graft = somewhere(&mut contents[from].clone(), &mut luck).take();
            let odd =
                [graft, Value::Null, serde_json::json!([]), u64::MAX.into(), "é\u{1b}[2J".into()];
            *somewhere(&mut contents[to], &mut luck) = luck.pick(&odd);
        }
        let sealed = contents.iter().enumerate().map(|(index, json)| {
            let field = if index == 0 { r#""format":1,"header""# } else { r#""record""# };
            format!(
                "{{\"crc32\":\"{:08x}\",{field}:{json}}}\n",
                crc32fast::hash(json.to_string().as_bytes())
            )
        });
        let text = String::from_iter(sealed);
        format::decode_journal(&mutated(&text, &mut luck), None, "here").ok();
        opened += usize::from(format::decode_journal(text.as_bytes(), None, "here").is_ok());
        std::fs::write(world.folder.path().join("f25b35nj.jsonl"), text).unwrap();
        for line in ["status --full f25b35nj", "report f25b35nj", "list --json"] {
            assert!(!world.run(line).await.all().contains('\u{1b}'));
        }
    }
    assert!(opened > 0);
}

fn somewhere<'a>(value: &'a mut Value, luck: &mut Rng) -> &'a mut Value {
    let children =
        value.as_array().map(Vec::len).or(value.as_object().map(|it| it.len())).unwrap_or(0);
    if children == 0 || luck.one_in(8) {
        return value;
    }
    let index = luck.below(children);
    match value {
        Value::Array(items) => somewhere(&mut items[index], luck),
        _ => somewhere(value.as_object_mut().unwrap().values_mut().nth(index).unwrap(), luck),
    }
}
