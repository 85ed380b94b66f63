//! Checks the architecture: imports point one way, and lower layers mention no command-line flag.

use std::fs;
use std::path::{Path, PathBuf};

/// The folders of `src/`, from the bottom layer up. A folder may import only from earlier layers.
const LAYERS: [&[&str]; 16] = [
    &["domain"],
    &["machine"],
    &["aws"],
    &["store"],
    &["input"],
    &["database"],
    &["context"],
    &["readers"],
    &["plan"],
    &["iac"],
    &["query"],
    &["exec"],
    &["view"],
    &["report"],
    &["tui"],
    &["cli"],
];

/// Returns the path of `src/`.
fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Returns the path and the text of every Rust file under `path`.
fn rust_files(path: &Path) -> Vec<(PathBuf, String)> {
    if let Ok(folder) = path.read_dir() {
        return folder.flat_map(|entry| rust_files(&entry.unwrap().path())).collect();
    }
    if path.extension().is_some_and(|extension| extension == "rs") {
        return vec![(path.to_owned(), fs::read_to_string(path).unwrap())];
    }
    Vec::new()
}

/// Fails if a file in `folder` imports from a folder that is not its own and not in `allowed`.
fn assert_imports_only(folder: &str, allowed: &[&str]) {
    for (path, text) in rust_files(&source_folder().join(folder)) {
        for rest in text.split("crate::").skip(1) {
            let import: String = rest.chars().take_while(char::is_ascii_alphabetic).collect();
            let is_allowed = import == folder || allowed.contains(&import.as_str());
            assert!(is_allowed, "{} imports {import}", path.display());
        }
    }
}

#[test]
fn every_folder_belongs_to_a_layer() {
    let mut expected = LAYERS.concat();
    expected.extend(["sim", "tests"]);
    expected.sort_unstable();

    let entries = source_folder().read_dir().unwrap().map(Result::unwrap);
    let mut folders: Vec<_> = entries
        .filter(|entry| entry.path().is_dir())
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect();
    folders.sort_unstable();
    assert_eq!(folders, expected);
}

#[test]
fn imports_point_one_way_and_only_the_cli_imports_the_simulator() {
    assert_imports_only("sim", &[]);
    for (index, layer) in LAYERS.iter().enumerate() {
        for &folder in *layer {
            let mut allowed = LAYERS[..index].concat();
            if folder == "cli" {
                allowed.push("sim");
            }
            assert_imports_only(folder, &allowed);
        }
    }
}

#[test]
fn neither_the_tui_nor_a_layer_below_the_view_mentions_a_flag() {
    /// Flags of the `aws` CLI, which messages suggest or the search for readers recognizes.
    const AWS_CLI_FLAGS: [&str; 11] = [
        "--access-key-id",
        "--deployment-id",
        "--deployment-wait-type",
        "--hook-id",
        "--max-items",
        "--no-paginate",
        "--path",
        "--secret-id",
        "--service-deployment-arn",
        "--user-name",
        "--with-decryption",
    ];
    let flag_pattern = regex_lite::Regex::new(r"--[a-z][a-z-]*").unwrap();
    let aws_command_pattern = regex_lite::Regex::new(r"`aws [^`\n]*`").unwrap();
    let below_view = LAYERS.concat().into_iter().take_while(|folder| *folder != "view");

    let mut mentions = Vec::new();
    for folder in below_view.chain(["tui"]) {
        for (path, text) in rust_files(&source_folder().join(folder)) {
            let without_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let without_aws_commands = aws_command_pattern.replace_all(without_tests, "");
            let flags = flag_pattern.find_iter(&without_aws_commands).map(|found| found.as_str());
            for flag in flags.filter(|flag| !AWS_CLI_FLAGS.contains(flag)) {
                mentions.push(format!("{}: {flag}", path.display()));
            }
        }
    }
    assert!(mentions.is_empty(), "offer a Remedy instead:\n{}", mentions.join("\n"));
}
