//! Checks the documentation: the README's commands work, the reference is complete, links resolve,
//! and the man page and shell completions can be generated.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::sandbox::{CommandResult, Sandbox};

const README: &str = include_str!("../../README.md");
const COMMAND_REFERENCE: &str = include_str!("../../docs/commands.md");
const CI_SCRIPTS: [&str; 2] = [include_str!("../../.ci/run"), include_str!("../../.ci/package")];

/// Returns the root folder of the repository.
fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Returns the path of every page in `docs/`.
fn docs_pages() -> Vec<PathBuf> {
    let entries = repository().join("docs").read_dir().unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Returns the paths of the README, the contributor's guide and every page in `docs/`.
fn all_pages() -> Vec<PathBuf> {
    let mut pages = docs_pages();
    pages.extend(["README.md", "CONTRIBUTING.md"].map(|name| repository().join(name)));
    pages
}

/// Reads and parses a Markdown file.
fn parse_markdown(path: &Path) -> Vec<Event<'static>> {
    let text = fs::read_to_string(path).unwrap();
    Parser::new_ext(&text, Options::ENABLE_TABLES).map(Event::into_static).collect()
}

/// Returns the commands in the README's `sh` code blocks, without their comments.
fn readme_commands() -> Vec<&'static str> {
    let mut commands = Vec::new();
    for after_fence in README.split("```sh\n").skip(1) {
        let (block, _) = after_fence.split_once("```").unwrap();
        for line in block.lines() {
            let command = line.split_once(" #").map_or(line, |(command, _)| command);
            commands.push(command.trim());
        }
    }
    commands
}

/// Returns the commands that `changeover --help` lists in groups, between the usage and options.
fn commands_in_help(help: &str) -> Vec<&str> {
    let (_, after_usage) = help.split_once("\nUsage:").unwrap();
    let (groups, _) = after_usage.split_once("\nOptions:").unwrap();
    let indented_lines = groups.lines().filter_map(|line| line.strip_prefix("  "));
    // A description that wraps is indented further.
    let entries = indented_lines.filter(|line| !line.starts_with(' '));
    entries.filter_map(|entry| entry.split_whitespace().next()).collect()
}

/// Returns the long flags that `text` mentions.
fn flags_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|character: char| !character.is_ascii_lowercase() && character != '-');
    words.filter(|word| word.starts_with("--")).collect()
}

/// Returns the anchor that GitHub gives to a heading.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|character| character.is_alphanumeric() || "-_".contains(character));
    anchor
}

/// Returns the anchors of all headings in a Markdown file.
fn anchors_in(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut heading = String::new();
    for event in parse_markdown(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => anchors.push(anchor_of(&heading)),
            _ => {}
        }
    }
    anchors
}

/// Returns the destinations of the links and images in a Markdown file, except absolute URLs.
fn relative_links_in(page: &Path) -> Vec<String> {
    let mut links = Vec::new();
    for event in parse_markdown(page) {
        if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            && !dest_url.contains("://")
        {
            links.push(dest_url.into_string());
        }
    }
    links
}

/// Returns whether a relative link in `page` leads to an existing file, and heading if it has one.
fn link_resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
    if anchor.is_empty() {
        return target.exists();
    }
    target.is_file() && anchors_in(&target).iter().any(|existing| existing == anchor)
}

/// Returns the paths under `src/`, `tests/` and `assets/` that a Markdown file has in backticks.
fn repository_paths_in(page: &Path) -> Vec<String> {
    let mut paths = Vec::new();
    for event in parse_markdown(page) {
        let Event::Code(code) = event else { continue };
        for word in code.split_whitespace() {
            if ["src/", "tests/", "assets/"].iter().any(|folder| word.starts_with(folder)) {
                paths.push(word.to_owned());
            }
        }
    }
    paths
}

#[test]
fn every_command_in_the_readme_works() {
    let sandbox = Sandbox::with_simulator();
    sandbox.write_config("[watch]\nsoak = '0s'");
    let commands = readme_commands();
    assert!(commands.len() > 8);

    for command in commands {
        let args = command.strip_prefix("changeover");
        let Some(args) = args.or(command.strip_prefix("cargo run --locked --")) else {
            let is_run_by_ci = CI_SCRIPTS.iter().any(|script| script.contains(command));
            assert!(is_run_by_ci, "CI never runs {command}");
            continue;
        };
        let args = args.trim();
        let opens_the_tui = args.is_empty() || args == "demo";
        if opens_the_tui {
            sandbox.start_in_terminal(args).wait_for("/legacy/api/").press("q").assert_exit(0, "");
            continue;
        }
        let id = sandbox.latest_rotation_id().unwrap_or_default();
        let CommandResult { exit_code, output } =
            sandbox.run(&args.replace(" ID", &format!(" {id}")));
        let is_audit_with_findings = args == "audit" && exit_code == 3;
        assert!(exit_code == 0 || is_audit_with_findings, "{command}: {output}");
    }
}

#[test]
fn the_docs_mention_every_command_and_flag() {
    let sandbox = Sandbox::new();
    let docs: String = docs_pages().iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    let help = sandbox.assert_run("--help", 0, "Exit codes");
    let commands = commands_in_help(&help);
    assert!(commands.len() > 20, "found only {commands:?} in:\n{help}");

    let mut undocumented = Vec::new();
    for command in commands {
        if !COMMAND_REFERENCE.contains(&format!("`{command}")) {
            undocumented.push(command.to_owned());
        }
        let command_help = sandbox.assert_run(&format!("{command} --help"), 0, "Examples:");
        for flag in flags_in(&command_help) {
            if !docs.contains(flag) {
                undocumented.push(format!("{command} {flag}"));
            }
        }
    }
    assert!(undocumented.is_empty(), "missing from docs/:\n{}", undocumented.join("\n"));
}

#[test]
fn every_relative_link_and_anchor_in_the_docs_resolves() {
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in all_pages() {
        for link in relative_links_in(&page) {
            checked += 1;
            if !link_resolves(&page, &link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(checked > 20, "found only {checked} links");
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn a_link_to_a_missing_file_or_heading_is_detected() {
    let readme = repository().join("README.md");
    assert!(link_resolves(&readme, "#changeover"));
    for link in ["#no-such-heading", "docs/no-such-page.md", "docs/safety.md#no-such-heading"] {
        assert!(!link_resolves(&readme, link), "{link}");
    }
}

#[test]
fn every_repository_path_in_the_docs_exists() {
    let mut checked = 0;
    let mut missing = Vec::new();
    for page in all_pages() {
        for path in repository_paths_in(&page) {
            checked += 1;
            if !repository().join(&path).exists() {
                missing.push(format!("{}: {path}", page.display()));
            }
        }
    }
    assert!(checked > 20, "found only {checked} paths");
    assert!(missing.is_empty(), "paths that do not exist:\n{}", missing.join("\n"));
}

#[test]
fn the_binary_prints_its_version_man_page_and_shell_completions() {
    let sandbox = Sandbox::new();
    sandbox.assert_run("--version", 0, concat!("changeover ", env!("CARGO_PKG_VERSION")));
    sandbox.assert_run("man", 0, ".TH changeover 1");
    for shell in ["zsh", "fish"] {
        sandbox.assert_run(&format!("completions {shell}"), 0, "delete-old");
    }

    let completions = sandbox.run_successfully("completions bash");
    let completions_path = sandbox.write_file("completions", &completions);
    let complete_roll = r#"
        . "$0"
        COMP_WORDS=(changeover roll) COMP_CWORD=1
        _changeover changeover roll changeover
        echo $COMPREPLY
    "#;
    let bash = Command::new("bash").args(["-c", complete_roll]).arg(completions_path).output();
    assert_eq!(bash.unwrap().stdout, b"rollback\n");
}
