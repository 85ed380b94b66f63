//! The examples in the help.

/// The arguments of each example, starting with the name of its command. `-h` shows the first
/// example of a command, so that one should be the most common use.
pub const EXAMPLES: &[&str] = &[
    "demo",
    "demo crash-loop",
    "demo -- status",
    "plan --service prod/api --rename /legacy/api/=/prod/api/",
    "plan --service prod/api --set DB_PASSWORD=generate --save prod.toml",
    "plan --from-plan plan.json",
    "run --service prod/api --set DB_PASSWORD=generate",
    "run prod.toml --yes --note OPS-142",
    "run prod.toml --yes --until register",
    "run prod.toml --yes --delete-old --stability-period 5m",
    "run --from-plan plan.json --yes",
    "rotate /prod/api/session_key --value generate",
    "rotate /prod/shared/api_key --value prompt --emergency --yes --delete-old",
    "rotate /legacy/token --new-name /prod/token --dry-run",
    "resume k3x9 --yes --delete-old",
    "resume k3x9 --include-readers",
    "resume",
    "resume --state s3://acme-ops/changeover --yes --approve-commands",
    "rollback k3x9 --yes",
    "rollback k3x9 --to update",
    "abandon k3x9 --note 'finished manually'",
    "note 'Run step 5 after the Terraform change is merged'",
    "status",
    "status k3x9 --follow",
    "list",
    "list --state s3://acme-ops/changeover",
    "report k3x9",
    "report --since 2026-10-01 --csv",
    "handoff --out .",
    "handoff k3x9 --from-plan plan.json --out infra",
    "check-plan plan.json",
    "export k3x9 --output k3x9.jsonl",
    "import k3x9.jsonl",
    "secrets --older-than 90d",
    "secrets prod/api,prod/web --csv",
    "secrets --unused",
    "services --cluster prod",
    "tasks --service prod/api",
    "tasks --service prod/api --logs 9f2c1a7e",
    "inspect --service prod/api",
    "readers /prod/api/db_password",
    "readers /legacy/ --search-region us-east-1",
    "audit --cluster prod",
    "sweep --yes",
    "purge k3x9 --yes",
    "doctor",
    "doctor --profile staging --json",
    "iam-policy prod.toml",
    "iam-policy prod.toml --only required",
    "iam-policy --rotation k3x9",
    "completions zsh",
    "man",
    "sim serve",
    "sim serve --empty --port 0",
];

/// Returns the examples of the command `name`, as complete command lines.
pub fn examples_of(name: &str) -> Vec<String> {
    EXAMPLES
        .iter()
        .filter(|example| example.split(' ').next() == Some(name))
        .map(|example| format!("changeover {example}"))
        .collect()
}
