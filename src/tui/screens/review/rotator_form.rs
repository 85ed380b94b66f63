//! The dialogs that add a rotator to a plan, or change the one that it has.

use std::path::{self, PathBuf};

use super::ReviewPrompt;
use crate::domain::{
    AccessKeyRotator, AdminSource, CredentialFormat, DatabaseEngine, DatabaseRotator, ErrorKind,
    Plan, Problem, Rotator, SecretEntry, Tls, normalize_variable_name, parse_rotator_name,
};
use crate::tui::dialog::Dialog;
use crate::tui::screens::files::expand_home;
use crate::view::Tone;

/// The answers so far, and the question that is open.
#[derive(Clone)]
pub struct RotatorForm {
    /// The name of the rotator that is being changed, if the plan already has one of this type.
    name: Option<String>,
    rotator: Rotator,
    /// What the variable `secret_variable` receives.
    format: CredentialFormat,
    secret_variable: String,
    /// The variable for the user name or key ID, if it has one of its own.
    id_variable: String,
    question: Question,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Question {
    Host,
    Port,
    Tls,
    ServerName,
    Database,
    Admin,
    Users,
    IamUser,
    SecretVariable,
    IdVariable,
}

/// What follows an answer.
pub enum Progress {
    /// This dialog asks the next question.
    Ask(Box<Dialog<ReviewPrompt>>),
    /// Every question has an answer.
    Complete(Box<RotatorForm>),
}

/// Returns whether the variable or secret `label` seems to have a credential for a rotator.
pub fn suits_a_rotator(label: &str) -> bool {
    let name = normalize_variable_name(label).replace(['/', ':'], "_");
    let has_word = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
    let has_part = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let is_for_database = has_word(&["DB", "PG", "RDS", "PGPASSWORD", "DBPASSWORD", "DBPASS"])
        || has_part(&["DATABASE", "POSTGRES", "SQL", "AURORA"]);
    let is_access_key =
        has_part(&["ACCESS_KEY"]) || (has_word(&["AWS", "S3"]) && has_word(&["KEY"]));
    (is_for_database && has_part(&["PASS", "PWD", "URL", "URI", "SECRET"])) || is_access_key
}

/// Returns the menu that starts the form. `earlier` has the answers of the last attempt, if any.
pub fn menu(plan: &Plan, earlier: Option<&RotatorForm>) -> Dialog<ReviewPrompt> {
    let json =
        CredentialFormat::Json { id_key: Some("username".into()), secret_key: "password".into() };
    let formats = [
        ("user name and password in their own variables", CredentialFormat::Secret),
        ("a connection URL", CredentialFormat::Url),
        ("a JSON object with username and password", json),
    ];
    let mut kinds = Vec::new();
    for engine in [DatabaseEngine::Postgres, DatabaseEngine::MySql] {
        for (text, format) in formats.clone() {
            kinds.push((format!("{engine}: {text}"), blank_database(engine), format));
        }
    }
    let keys =
        AccessKeyRotator { user: String::new(), unused_for: AccessKeyRotator::DEFAULT_UNUSED_FOR };
    kinds.push((
        "AWS access key of an IAM user".into(),
        Rotator::AccessKey(keys),
        CredentialFormat::Secret,
    ));

    let entries = kinds.into_iter().map(|(label, blank, format)| {
        let same_type = earlier.filter(|form| form.rotator.type_name() == blank.type_name());
        let form = same_type.cloned().unwrap_or_else(|| RotatorForm::new(plan, blank));
        let question =
            if form.rotator.database().is_some() { Question::Host } else { Question::IamUser };
        (label, ReviewPrompt::Rotator(Box::new(RotatorForm { format, question, ..form })))
    });
    let text = "A rotator makes a new credential valid in step 1, and revokes the old one in \
                step 5. What do the services get?";
    Dialog::menu("Set up a rotator", vec![Tone::Plain.line(text)], entries.collect())
}

fn blank_database(engine: DatabaseEngine) -> Rotator {
    Rotator::Database(DatabaseRotator {
        engine,
        host: String::new(),
        port: engine.default_port(),
        tls: Tls::Verify { ca_file: None, server_name: None },
        database: String::new(),
        admin: AdminSource::Prompt,
        users: Vec::new(),
    })
}

impl RotatorForm {
    /// Starts from the plan's rotator of the same type as `blank`, or else from `blank`.
    fn new(plan: &Plan, blank: Rotator) -> Self {
        let existing = plan.rotators.iter().find(|(_, it)| it.type_name() == blank.type_name());
        let variables = existing.map(|(name, _)| plan.rotator_variables(name)).unwrap_or_default();
        let variable = |has_secret| {
            let found = variables.iter().find(|(_, format)| format.has_secret() == has_secret);
            found.map(|(label, _)| label.clone())
        };
        let candidates =
            plan.secrets.iter().filter(|it| it.value.is_some() && it.rotator().is_none());
        let likeliest = candidates.map(SecretEntry::label).min_by_key(|it| !suits_a_rotator(it));
        Self {
            name: existing.map(|(name, _)| name.clone()),
            rotator: existing.map_or(blank, |(_, rotator)| rotator.clone()),
            format: CredentialFormat::Secret,
            secret_variable: variable(true).or(likeliest).unwrap_or_default(),
            id_variable: variable(false).unwrap_or_default(),
            question: Question::Host,
        }
    }

    /// Returns the questions that the answers so far lead to, in order.
    fn questions(&self) -> Vec<Question> {
        use Question::*;
        let mut questions = match self.rotator.database() {
            Some(database) if database.tls != self::Tls::Off && database.is_local() => {
                vec![Host, Port, Tls, ServerName, Database, Admin, Users]
            }
            Some(_) => vec![Host, Port, Tls, Database, Admin, Users],
            None => vec![IamUser],
        };
        questions.push(SecretVariable);
        if self.needs_id_variable() {
            questions.push(IdVariable);
        }
        questions
    }

    fn needs_id_variable(&self) -> bool {
        !self.format.has_id() && self.rotator.only_user().is_none()
    }

    /// Returns the dialog of the open question.
    pub fn dialog(&self) -> Dialog<ReviewPrompt> {
        let questions = self.questions();
        let number = questions.iter().take_while(|it| **it != self.question).count() + 1;
        let title = format!("Set up a rotator ({number} of {})", questions.len());
        let prompt = ReviewPrompt::Rotator(Box::new(self.clone()));
        Dialog::ask(&title, self.instruction(), &self.current_answer(), prompt)
    }

    fn instruction(&self) -> &'static str {
        let engine = self.rotator.database().map(|database| database.engine);
        match (self.question, engine) {
            (Question::Host, _) => "Enter the database's host. For a tunnel, enter 127.0.0.1.",
            (Question::Port, _) => "Enter the port on that host.",
            (Question::Tls, _) => {
                "Enter the path of the server's CA bundle, which RDS needs. Or enter verify to \
                 trust this machine's authorities, or off for no TLS."
            }
            (Question::ServerName, _) => {
                "Enter the name in the server's certificate. Through a tunnel, that is the \
                 database's own host."
            }
            (Question::Database, _) => "Enter the name of the database that the services use.",
            (Question::Admin, _) => {
                "Enter where the administrator's login comes from: prompt, secretsmanager:NAME, \
                 /PARAMETER, env:NAME or file:PATH. Do not enter the password itself."
            }
            (Question::Users, Some(DatabaseEngine::MySql)) => {
                "Enter the services' user, to give it a second password. Or enter two users that \
                 take turns, with a comma between them."
            }
            (Question::Users, _) => {
                "Enter the services' user, a comma, and a second user to take turns with it. If \
                 that does not exist, the preflight shows the SQL that creates it."
            }
            (Question::IamUser, _) => "Enter the name of the IAM user.",
            (Question::SecretVariable, None) => {
                "Enter the variable that has the secret access key."
            }
            (Question::SecretVariable, Some(_)) => match self.format {
                CredentialFormat::Url => "Enter the variable that has the connection URL.",
                CredentialFormat::Json { .. } => "Enter the variable that has the JSON object.",
                CredentialFormat::Id | CredentialFormat::Secret => {
                    "Enter the variable that has the password."
                }
            },
            (Question::IdVariable, None) => "Enter the variable that has the access key's ID.",
            (Question::IdVariable, Some(_)) => "Enter the variable that has the user name.",
        }
    }

    fn current_answer(&self) -> String {
        match (self.question, &self.rotator) {
            (Question::SecretVariable, _) => self.secret_variable.clone(),
            (Question::IdVariable, _) => self.id_variable.clone(),
            (_, Rotator::AccessKey(keys)) => keys.user.clone(),
            (Question::Host | Question::IamUser, Rotator::Database(it)) => it.host.clone(),
            (Question::Port, Rotator::Database(it)) => it.port.to_string(),
            (Question::Tls, Rotator::Database(it)) => match &it.tls {
                Tls::Verify { ca_file: Some(path), .. } => path.display().to_string(),
                Tls::Verify { ca_file: None, .. } => "verify".into(),
                Tls::Off => "off".into(),
            },
            (Question::ServerName, Rotator::Database(it)) => it.server_name().into(),
            (Question::Database, Rotator::Database(it)) => it.database.clone(),
            (Question::Admin, Rotator::Database(it)) => it.admin.to_string(),
            (Question::Users, Rotator::Database(it)) => it.users.join(", "),
        }
    }

    /// Answers the open question with `text`.
    pub fn answer(mut self, text: &str) -> Result<Progress, Problem> {
        self.store_answer(text).map_err(|advice| ErrorKind::Input.problem(advice))?;
        let mut later = self.questions().into_iter().skip_while(|it| *it != self.question);
        Ok(match later.nth(1) {
            Some(question) => Progress::Ask(Box::new(Self { question, ..self }.dialog())),
            None => Progress::Complete(Box::new(self)),
        })
    }

    fn store_answer(&mut self, text: &str) -> Result<(), &'static str> {
        match (self.question, &mut self.rotator) {
            (Question::SecretVariable | Question::IdVariable, _) if text.is_empty() => {
                return Err("enter the name of a variable");
            }
            (Question::IdVariable, _) if text == self.secret_variable => {
                return Err("that variable gets the secret, so enter another one");
            }
            (Question::SecretVariable, _) => self.secret_variable = text.into(),
            (Question::IdVariable, _) => self.id_variable = text.into(),
            (_, Rotator::AccessKey(keys)) => keys.user = AccessKeyRotator::parse_user(text)?,
            (question, Rotator::Database(database)) => {
                set_database_field(database, question, text)?
            }
        }
        Ok(())
    }

    /// Returns `plan` with the rotator that the answers describe.
    pub fn add_to(&self, mut plan: Plan) -> Plan {
        let subject = match &self.rotator {
            Rotator::Database(database) => &database.database,
            Rotator::AccessKey(keys) => &keys.user,
        };
        let derived = parse_rotator_name(subject).ok().filter(|it| !plan.rotators.contains_key(it));
        let name = self.name.clone().or(derived).unwrap_or_else(|| self.rotator.type_name().into());
        for entry in plan.secrets.iter_mut().filter(|entry| entry.rotator() == Some(&name)) {
            entry.value = None;
        }
        let mut format = self.format.clone();
        if let CredentialFormat::Json { id_key, .. } = &mut format {
            id_key.take_if(|_| self.rotator.only_user().is_some());
        }
        plan.add_rotator_output(&name, &self.secret_variable, format);
        if self.needs_id_variable() {
            plan.add_rotator_output(&name, &self.id_variable, CredentialFormat::Id);
        }
        plan.secrets.retain(|entry| entry.is_change() || entry.retain.is_some());
        plan.rotators.insert(name, self.rotator.clone());
        plan
    }
}

fn set_database_field(
    database: &mut DatabaseRotator,
    question: Question,
    text: &str,
) -> Result<(), &'static str> {
    // The journal stores absolute paths, so that the rotation can be resumed from another folder.
    let absolute =
        |path: &str| path::absolute(expand_home(path)).unwrap_or_else(|_| PathBuf::from(path));
    match question {
        Question::Host => database.host = DatabaseRotator::parse_host(text)?,
        Question::Port => database.port = DatabaseRotator::parse_port(text)?,
        Question::Tls if text.eq_ignore_ascii_case("off") => database.tls = Tls::Off,
        Question::Tls => {
            let ca_file = (!text.eq_ignore_ascii_case("verify")).then(|| absolute(text));
            if ca_file.as_ref().is_some_and(|path| !path.is_file()) {
                return Err("enter verify, off, or the path of a file that exists");
            }
            let server_name = Some(database.server_name().to_owned());
            let server_name =
                server_name.filter(|name| *name != database.host && database.is_local());
            database.tls = Tls::Verify { ca_file, server_name };
        }
        Question::ServerName => {
            if let Tls::Verify { server_name, .. } = &mut database.tls {
                *server_name = Some(DatabaseRotator::parse_host(text)?);
            }
        }
        Question::Database => database.database = DatabaseRotator::parse_identifier(text)?,
        Question::Admin => {
            database.admin = match text.strip_prefix("file:") {
                Some(path) => AdminSource::File(absolute(path)),
                None => AdminSource::parse(text, &absolute("."))?,
            };
        }
        Question::Users => {
            let users = text.split(',').map(DatabaseRotator::parse_identifier);
            let users = users.collect::<Result<Vec<_>, _>>()?;
            database.engine.check_users(&users)?;
            database.users = users;
        }
        Question::IamUser | Question::SecretVariable | Question::IdVariable => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotator_is_offered_for_database_passwords_and_access_keys_only() {
        for label in [
            "DB_PASSWORD",
            "PGPASSWORD",
            "api:DATABASE_URL",
            "mysql.root-password",
            "/prod/orders/db_password",
            "AWS_SECRET_ACCESS_KEY",
            "S3_SECRET_KEY",
        ] {
            assert!(suits_a_rotator(label), "{label}");
        }
        for label in ["SESSION_SECRET", "SMTP_PASSWORD", "DB_HOST", "FEEDBACK_URL", "STRIPE_KEY"] {
            assert!(!suits_a_rotator(label), "{label}");
        }
    }
}
