//! The layout of the help. `-h` shows the common case on one 80x24 screen, and `--help` shows
//! everything.

use clap::{Arg, Command};

use super::examples::examples_of;

/// The headings of `changeover --help`, each with its commands. clap cannot group commands, so
/// the list is built here from each command's own description.
pub const COMMAND_GROUPS: &[(&str, &[&str])] = &[
    ("Rotate secrets", &["rotate", "plan", "run", "resume", "rollback", "abandon"]),
    ("Track and share rotations", &["status", "list", "report", "note", "export", "import"]),
    (
        "Examine an account (read-only)",
        &["secrets", "services", "tasks", "inspect", "readers", "audit"],
    ),
    ("Work with Terraform and Pulumi", &["handoff", "check-plan"]),
    ("Clean up", &["sweep", "purge"]),
    ("Practice without AWS", &["demo", "sim"]),
    ("Set up", &["doctor", "iam-policy", "completions", "man"]),
];

/// The commands that `changeover -h` lists.
const COMMON_COMMANDS: &[&str] = &[
    "demo", "doctor", "secrets", "rotate", "plan", "run", "status", "resume", "rollback", "audit",
];

/// The flags that `-h` shows for each command that has too many to show them all.
pub const COMMON_FLAGS: &[(&str, &[&str])] = &[
    ("demo", &["list", "reset", "yes"]),
    ("plan", &["save", "service", "rename", "set"]),
    ("run", &["service", "rename", "set", "yes", "delete-old"]),
    ("rotate", &["value", "emergency", "yes"]),
    ("resume", &["forward", "note", "yes", "delete-old"]),
    ("rollback", &["to", "rebase", "note", "yes"]),
    ("sweep", &["yes", "note"]),
    ("iam-policy", &["rotation", "only", "service"]),
    ("serve", &["port", "drill", "empty"]),
];

/// The commands whose examples `changeover --help` shows.
const TOP_LEVEL_EXAMPLES: &[&str] = &["demo", "rotate", "run", "status", "resume", "rollback"];

const EXIT_CODES: &str = "  0    Success
  1    An error, before anything was changed
  2    Invalid arguments or input
  3    Refused for safety, or audit, check-plan or doctor found a problem
  4    The rotation failed and was rolled back
  5    The rotation stopped before it finished
  6    The rollback did not finish and needs attention
  130  Interrupted";

/// Adds the grouped list of commands, the examples and the exit codes to the help of `root`, and
/// shortens `-h` for it and for all of its commands.
pub fn add_help(root: Command) -> Command {
    let common_commands = command_list(&root, "Common commands", COMMON_COMMANDS);
    let all_commands: Vec<_> =
        COMMAND_GROUPS.iter().map(|(title, names)| command_list(&root, title, names)).collect();
    let examples: Vec<_> = TOP_LEVEL_EXAMPLES.iter().flat_map(|name| examples_of(name)).collect();
    let examples = example_list(&root, &examples);
    let exit_codes = format!("{}\n{EXIT_CODES}", heading(&root, "Exit codes"));
    // The commands go in `{before-help}`, because that text can differ between `-h` and `--help`.
    let template = [
        "{about-with-newline}\n{usage-heading} {usage}\n\n{before-help}",
        &heading(&root, "Options"),
        "\n{options}{after-help}",
    ];
    let template = template.concat();
    root.help_template(template)
        .before_help(common_commands)
        .before_long_help(all_commands.join("\n\n"))
        .after_help(
            "With no command, changeover opens its interactive terminal interface (TUI).\n\
             Run 'changeover --help' for all commands, global options and exit codes.",
        )
        .after_long_help(format!("{examples}\n\n{exit_codes}"))
        .mut_args(hide_from_short_help)
        .mut_subcommands(|command| {
            let examples = examples_of(command.get_name());
            add_command_help(command, "changeover", &examples)
        })
}

/// Adds the examples to a command and its subcommands, and shortens their `-h`. `parent` is the
/// command line up to this command's name.
fn add_command_help(command: Command, parent: &str, examples: &[String]) -> Command {
    let path = format!("{parent} {}", command.get_name());
    let mut short_footer = String::new();
    if let Some(example) = examples.first() {
        short_footer += &format!("{} {example}\n", heading(&command, "Example"));
    }
    short_footer += &format!("Run '{path} --help' for all options and examples.");
    let long_footer = example_list(&command, examples);
    let common_flags = COMMON_FLAGS.iter().find(|(name, _)| *name == command.get_name());
    command
        .after_help(short_footer)
        .after_long_help(long_footer)
        .mut_args(|arg| match (common_flags, arg.get_long()) {
            (Some((_, common)), Some(flag)) if !common.contains(&flag) => hide_from_short_help(arg),
            _ => arg,
        })
        .mut_subcommands(|subcommand| add_command_help(subcommand, &path, examples))
}

fn hide_from_short_help(arg: Arg) -> Arg {
    // For a flag that is hidden from `-h`, the man page shows only the long help.
    let help = arg.get_long_help().or(arg.get_help()).cloned().unwrap_or_default();
    arg.hide_short_help(true).long_help(help)
}

/// Returns a heading, followed by a line with the name and description of each command.
fn command_list(root: &Command, title: &str, names: &[&str]) -> String {
    let width = root.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);
    let style = root.get_styles().get_literal();
    let mut list = heading(root, title);
    for name in names {
        if let Some(about) = root.find_subcommand(name).and_then(Command::get_about) {
            list += &format!("\n  {style}{name:width$}{style:#}  {about}");
        }
    }
    list
}

fn example_list(command: &Command, examples: &[String]) -> String {
    format!("{}\n  {}", heading(command, "Examples"), examples.join("\n  "))
}

/// Returns `title` in the style of clap's own headings.
fn heading(command: &Command, title: &str) -> String {
    let style = command.get_styles().get_header();
    format!("{style}{title}:{style:#}")
}
