//! Tests of the help's layout, and of compatibility with released flags.

use clap::Command;

use super::Cli;
use super::examples::{EXAMPLES, examples_of};
use super::help::{COMMAND_GROUPS, COMMON_FLAGS};

const SCREEN_WIDTH: usize = 80;
/// The lines of an 80x24 screen, less one for the shell's next prompt.
const SCREEN_LINES: usize = 23;

/// Returns the root command and all commands below it, set to render at the screen's width.
fn all_commands() -> Vec<Command> {
    let mut root = Cli::command_with_help();
    root.build();
    let mut unvisited = vec![root];
    let mut commands = Vec::new();
    while let Some(command) = unvisited.pop() {
        unvisited.extend(command.get_subcommands().filter(|sub| sub.get_name() != "help").cloned());
        commands.push(command.term_width(SCREEN_WIDTH));
    }
    commands
}

/// Parses `arguments`, and returns the result in a form that can be compared.
fn parse(arguments: &str) -> String {
    let words = shlex::split(&format!("changeover {arguments}")).unwrap();
    match Cli::command_with_help().try_get_matches_from(words) {
        Ok(matches) => {
            format!("{:?}", <Cli as clap::FromArgMatches>::from_arg_matches(&matches).unwrap())
        }
        Err(error) => panic!("changeover {arguments}: {error}"),
    }
}

#[test]
fn every_visible_command_is_in_exactly_one_group() {
    let root = Cli::command_with_help();
    let visible = root.get_subcommands().filter(|command| !command.is_hide_set());
    let mut visible: Vec<_> = visible.map(Command::get_name).collect();
    let mut grouped: Vec<_> = COMMAND_GROUPS.iter().flat_map(|(_, names)| names.to_vec()).collect();
    visible.sort_unstable();
    grouped.sort_unstable();
    assert_eq!(grouped, visible);
}

#[test]
fn the_long_help_lists_each_command_on_one_line() {
    let mut root = Cli::command_with_help().term_width(SCREEN_WIDTH);
    let help = root.render_long_help().to_string();
    for command in Cli::command_with_help().get_subcommands() {
        let about = command.get_about().unwrap().to_string();
        let is_its_line = |line: &str| {
            line.trim_start().starts_with(command.get_name()) && line.trim_end().ends_with(&about)
        };
        assert!(help.lines().any(is_its_line), "{command} is missing from:\n{help}");
    }
}

#[test]
fn every_short_help_fits_on_one_screen_and_points_to_the_long_help() {
    for mut command in all_commands() {
        let help = command.render_help().to_string();
        let lines: Vec<_> = help.trim_end().lines().collect();
        assert!(lines.len() <= SCREEN_LINES, "{} lines:\n{help}", lines.len());
        assert!(lines.iter().all(|line| line.chars().count() <= SCREEN_WIDTH), "{help}");
        assert!(lines.last().unwrap().contains("--help"), "{help}");
    }
}

#[test]
fn every_common_flag_exists() {
    let commands = all_commands();
    for (name, flags) in COMMON_FLAGS {
        let command = commands.iter().find(|command| command.get_name() == *name).unwrap();
        for flag in *flags {
            let exists = command.get_arguments().any(|arg| arg.get_long() == Some(*flag));
            assert!(exists, "{name} has no --{flag}");
        }
    }
}

#[test]
fn every_command_has_an_example_and_every_example_parses() {
    for command in Cli::command_with_help().get_subcommands() {
        assert!(!examples_of(command.get_name()).is_empty(), "{command}");
    }
    for example in EXAMPLES {
        parse(example);
    }
}

#[test]
fn each_original_name_means_the_same_as_its_new_name_and_is_in_the_help() {
    // Each entry has the command line, with `{}` for the name, then the original and new names.
    let renamed = [
        ("run {} A=/a", "--name", "--new-name"),
        ("run {} A=alias/a", "--key", "--kms-key"),
        ("run {} A=/a", "--refer", "--reference"),
        ("run {}", "--again", "--rotate-again"),
        ("run {}", "--allow-advanced", "--allow-advanced-tier"),
        ("run {} 1d", "--keep", "--trash-retention"),
        ("run {} 5s", "--soak", "--stability-period"),
        ("run --yes --delete-old {}", "--allow-unproven", "--allow-unverified"),
        ("run --yes --delete-old --newer-value {}", "carry", "copy"),
        ("run --yes --delete-old --newer-value {}", "trash", "discard"),
        ("resume --yes {} skip", "--cut-off-hook", "--interrupted-hook"),
        ("rollback --yes {} skip", "--cut-off-hook", "--interrupted-hook"),
        ("rollback --yes {}", "--allow-stale", "--allow-outdated-values"),
    ];
    let mut root = Cli::command_with_help();
    for (line, original, new) in renamed {
        assert_eq!(parse(&line.replace("{}", original)), parse(&line.replace("{}", new)));
        let command = root.find_subcommand_mut(line.split(' ').next().unwrap()).unwrap();
        let help = command.render_long_help().to_string();
        assert!(help.contains(&format!("{original}]")), "{original} is missing from:\n{help}");
    }
}

// The flags and values of release 0.1.0. Scripts depend on them, so never edit these lists. Flags
// that conflict with each other are in separate entries.

const RELEASED_GLOBAL: &[&str] = &["--profile p --region eu-west-1 --state dir --config c.toml \
    --endpoint-url http://127.0.0.1:4599 --show-calls --json"];
const RELEASED_PLAN: &[&str] = &[
    "plan.toml --cluster c --service s --rename /a=/b --set A=generate --values v.env \
     --name A=/b --key A=k --refer B=/c --remove C --in-place --include-readers --rule r \
     --schedule s --canary 1 --wave-size 2 --again --keep-newline --allow-advanced \
     --use-existing --emergency",
    "--override steady --override parameters --override names --override values --override key \
     --override expiry --override role --override operator",
];
const RELEASED_TRASH_AND_SEARCH: &[&str] = &[
    "--trash-prefix /trash --keep 7d --search-region us-east-1,us-east-2 --strict",
    "--no-trash --no-strict --no-search-regions",
];
const RELEASED_RETENTION: &[&str] = &["--retain-old --retain /a", "--no-retain"];
const RELEASED_WATCH: &[&str] = &[
    "--timeout 5m --soak 10s --check true --check-timeout 5s --continue reroute,termination",
    "--no-checks",
];
const RELEASED_APPROVAL: &[&str] = &[
    "--yes --delete-old --newer-value carry --allow-unproven --on-failure rollback --note n",
    "-y --delete-old --newer-value trash --on-failure stop",
];
const RELEASED_HOOKS: &[&str] =
    &["--yes --approve-commands --cut-off-hook rerun", "--yes --cut-off-hook skip"];
const RELEASED_STEPS: &[&str] =
    &["create", "register", "update", "watch", "delete", "1", "2", "3", "4", "5"];
const RELEASED_COMMANDS: &[&str] = &[
    "demo crash-loop --reset --yes --override steady",
    "demo -y",
    "demo --list",
    "demo -- status",
    "plan --save plan.toml",
    "resume id --adopt --forward --yes --values v.env",
    "rollback id --yes --allow-stale --allow-irreversible --note n",
    "rollback -y",
    "abandon id --yes --note n",
    "abandon -y",
    "note text id",
    "status id --follow --full",
    "status -f",
    "list",
    "report id",
    "export id --output file",
    "export -o file",
    "import file",
    "services --cluster c",
    "tasks --cluster c --service s --logs task",
    "inspect --cluster c --service s --search-region us-east-1",
    "readers /a /b --search-region us-east-1",
    "audit --cluster c --path /a/ --search-region us-east-1",
    "sweep /a --yes --note n",
    "sweep -y",
    "purge id --yes --note n",
    "purge -y",
    "iam-policy --only required",
    "iam-policy --only optional",
    "completions bash",
    "completions elvish",
    "completions fish",
    "completions powershell",
    "completions zsh",
    "man --into dir",
    "sim serve --port 0 --drill crash-loop --account 1 --drain 1",
    "sim serve --empty --extra-services 1 --extra-tasks 1 --extra-parameters 1",
];

#[test]
fn every_released_flag_and_value_still_parses() {
    let shared: [(&[&str], &[&str]); 7] = [
        (RELEASED_GLOBAL, &["", "run", "status"]),
        (RELEASED_PLAN, &["plan", "run", "iam-policy"]),
        (RELEASED_TRASH_AND_SEARCH, &["plan", "run", "iam-policy", "resume", "rollback", "sweep"]),
        (RELEASED_RETENTION, &["plan", "run", "iam-policy", "resume"]),
        (RELEASED_WATCH, &["plan", "run", "iam-policy", "resume", "rollback"]),
        (RELEASED_APPROVAL, &["run", "resume"]),
        (RELEASED_HOOKS, &["resume", "rollback"]),
    ];
    for (flag_sets, commands) in shared {
        for command in commands {
            for flags in flag_sets {
                parse(&format!("{command} {flags}"));
            }
        }
    }
    for step in RELEASED_STEPS {
        parse(&format!("run --yes --until {step}"));
        parse(&format!("resume --yes --until {step}"));
        parse(&format!("rollback --to {step}"));
    }
    for arguments in RELEASED_COMMANDS {
        parse(arguments);
    }
}
