//! Finds the signs that a workload reads a secret by itself: the secret's name or one of its parent
//! paths, in the workload's environment or command.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::SecretName;

/// Returns the words that suggest that a workload reads `name` by itself: the name, and each of
/// its parent paths.
pub fn hint_words(name: &SecretName) -> Vec<String> {
    if !name.is_in_ssm() {
        return vec![name.without_prefix().into()];
    }
    let path = name.path();
    let parents = path.match_indices('/').skip(1).map(|(offset, _)| &path[..offset]);
    // Tools such as chamber accept `prod/api` for `/prod/api`, but `prod` alone is just a word.
    let relative_parents =
        parents.clone().map(|parent| &parent[1..]).filter(|parent| parent.contains('/'));
    parents.chain(relative_parents).chain(["/", &path[1..], &path]).map(String::from).collect()
}

/// Returns the words in a workload's `variables` and `arguments` that could be a secret's name or
/// path, and the paths that a launcher loads.
pub(super) fn words_in(variables: &[(&str, &str)], arguments: &[&str]) -> BTreeSet<String> {
    static PATH_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            "(?i)chamber.*services?$|(ssm|aws_env|param(eter)?s?(_?store)?)_(path|prefix)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let command = expand_variables(&arguments.join(" "), variables);
    let values = variables.iter().map(|(_, value)| *value);
    let mut words: BTreeSet<_> = values.chain([&*command]).flat_map(split_into_words).collect();
    words.extend(paths_loaded_by(&command));
    for (_, value) in variables.iter().filter(|(name, _)| PATH_VARIABLE.is_match(name)) {
        // chamber converts the name of a service to lower case.
        for value in [*value, &value.to_lowercase()] {
            words.extend(value.split([',', ' ']).filter_map(as_path));
        }
    }
    words
}

/// Replaces `$NAME` and `${NAME}` in a shell command with the values of `variables`.
fn expand_variables(command: &str, variables: &[(&str, &str)]) -> String {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{?(\w+)\}?").expect("the pattern is valid"));
    let value_of = |found: &Captures| {
        let variable = variables.iter().find(|(name, _)| *name == &found[1]);
        variable.map_or(&found[0], |(_, value)| value).to_owned()
    };
    VARIABLE.replace_all(command, value_of).into_owned()
}

/// Returns the paths that `chamber` or `aws ssm get-parameters-by-path` loads in `command`. Neither
/// `api` nor `/` would count as a path anywhere else.
fn paths_loaded_by(command: &str) -> Vec<String> {
    let tokens: Vec<_> = command.split([' ', '\t', '\n', '"', '\'', '=', '(', ')', ';']).collect();
    let mut paths = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let rest = tokens[index + 1..].iter().filter(|token| !token.is_empty());
        let mut rest = rest.take_while(|token| !matches!(**token, "--" | "&&" | "|" | ">"));
        match token.rsplit('/').next() {
            Some("chamber") if rest.any(|word| matches!(*word, "exec" | "env" | "export")) => {
                // A service may have a label, and chamber converts its name to lower case.
                let services = rest.filter(|word| !word.starts_with('-'));
                let names = services.filter_map(|service| service.split(':').next());
                paths.extend(names.filter_map(|name| as_path(&name.to_lowercase())));
            }
            Some("get-parameters-by-path") if rest.any(|word| *word == "--path") => {
                paths.extend(rest.next().and_then(|path| as_path(path)));
            }
            _ => {}
        }
    }
    paths
}

/// Returns `text` as an absolute path with no final slash, unless it is empty.
pub(super) fn as_path(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| format!("/{}", text.trim_matches('/')))
}

/// Splits `text` into the words that could be a secret's name or path, including those in ARNs.
fn split_into_words(text: &str) -> Vec<String> {
    let has_secret_arn = text.contains(":secret:");
    // Launchers such as ssm-env write a reference as a URL.
    let text = text.replace("ssm://", " ").replace("secretsmanager://", " ");
    let mut words = Vec::new();
    // In Secrets Manager, a name can have characters that separate words anywhere else.
    let split = |symbols: &'static str| {
        text.split(move |c: char| !c.is_ascii_alphanumeric() && !symbols.contains(c))
    };
    for word in ["_.-/", "_.-/+@!", "_.-/+@!="].into_iter().flat_map(split) {
        let without_arn_suffix =
            word.rsplit_once('-').filter(|(_, suffix)| has_secret_arn && suffix.len() == 6);
        words.extend(without_arn_suffix.map(|(name, _)| name));
        let path_in_arn = word.strip_prefix("parameter").filter(|rest| rest.starts_with('/'));
        words.push(path_in_arn.unwrap_or(word).trim_end_matches('/'));
    }
    words.retain(|word| !word.is_empty() && !word.contains("//"));
    words.into_iter().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hints_at(name: &str, variables: &[(&str, &str)], command: &str) -> bool {
        let words = words_in(variables, &[command]);
        hint_words(&SecretName::parse(name).unwrap()).iter().any(|word| words.contains(word))
    }

    #[test]
    fn a_hint_is_the_whole_name_or_a_parent_path() {
        for text in [
            "--from=/prod/api/db",
            "ssm:/prod/api/db:3",
            "ssm:///prod/api/db",
            "arn:aws:ssm:eu-west-1:1:parameter/prod/api/db",
            "/prod/api/",
            "load prod/api",
        ] {
            assert!(hints_at("/prod/api/db", &[], text), "{text}");
        }
        for text in ["/prod/api/db_read", "/old/prod/api/db", "prod", "/", "/prod/apiary"] {
            assert!(!hints_at("/prod/api/db", &[], text), "{text}");
        }
    }

    #[test]
    fn a_name_in_secrets_manager_is_a_hint_whichever_symbols_it_has() {
        for name in ["team+ops/db", "svc@prod", "rds!db-1f2e", "a=b"] {
            let arn = format!("arn:aws:secretsmanager:eu-west-1:1:secret:{name}-AbCdEf");
            for text in [name, &arn] {
                assert!(hints_at(&format!("secretsmanager:{name}"), &[("X", text)], ""), "{text}");
            }
        }
    }

    #[test]
    fn a_launcher_that_loads_a_whole_path_is_a_hint() {
        let variables = [("APP", "billing")];
        for command in [
            "chamber exec billing -- run",
            "/usr/bin/chamber --retries 5 exec --strict shared Billing:live -- run",
            "sh -c eval \"$(chamber env ${APP})\"; run",
            "aws ssm get-parameters-by-path --recursive --path=/",
        ] {
            assert!(hints_at("/billing/db", &variables, command), "{command}");
        }
        for command in ["chamber exec shared -- billing", "run billing", "chamber list billing"] {
            assert!(!hints_at("/billing/db", &variables, command), "{command}");
        }
        for name in ["CHAMBER_SERVICE", "AWS_ENV_PATH", "SSM_PREFIX", "PARAMETER_STORE_PATH"] {
            assert!(hints_at("/billing/db", &[(name, "shared,Billing")], ""), "{name}");
        }
    }
}
