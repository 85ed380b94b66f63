//! A TOML value that knows where it stands, so that an error can underline it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};
use unicode_width::UnicodeWidthStr;

use super::{ENTRY, HOOK};
use crate::domain::text::suggestion;
use crate::domain::{ErrorKind, Problem};

const PUNCTUATION: &[char] = &[' ', '=', '"', '\'', '[', ']', '{', '}', ','];

struct Document {
    name: String,
    dir: PathBuf,
    text: String,
}

#[derive(Clone)]
pub struct Node {
    document: Arc<Document>,
    span: Range<usize>,
    /// Of the key that it stands under.
    key_span: Range<usize>,
    value: DeValue<'static>,
}

impl Node {
    pub fn parse(text: &str, path: &Path, dir: PathBuf) -> Result<Self, Problem> {
        let document =
            Arc::new(Document { name: path.display().to_string(), dir, text: text.into() });
        let at = |span: Range<usize>, value| Self { document, key_span: span.clone(), span, value };
        match DeTable::parse(text) {
            Ok(table) => Ok(at(0..0, detached(&DeValue::Table(table.into_inner())))),
            Err(error) => {
                let node = at(error.span().unwrap_or_default(), DeValue::Boolean(false));
                Err(node.refuse_unseen(error.message(), "Correct the TOML. Text goes in quotes."))
            }
        }
    }

    /// What paths and commands in it are relative to.
    pub fn dir(&self) -> &Path {
        &self.document.dir
    }

    pub fn place(&self) -> String {
        let before = self.document.text.get(..self.span.start).unwrap_or_default();
        format!("{}:{}", self.document.name, before.split('\n').count())
    }

    pub fn refuse(&self, why: &str, next: &str) -> Problem {
        self.problem(why, next, true)
    }

    /// For a place where someone may have written a secret by mistake.
    pub fn refuse_unseen(&self, why: &str, next: &str) -> Problem {
        self.problem(why, next, false)
    }

    pub fn refuse_key(&self, why: &str, next: &str) -> Problem {
        Self { span: self.key_span.clone(), ..self.clone() }.refuse(why, next)
    }

    /// The line is shown with its other values masked: the file may be a `.env`, given by mistake.
    fn problem(&self, why: &str, next: &str, show_span: bool) -> Problem {
        const CONTEXT: usize = 50;
        let (before, after) =
            self.document.text.split_at_checked(self.span.start).unwrap_or_default();
        let (before, after) =
            (before.rsplit('\n').next().unwrap_or(before), after.lines().next().unwrap_or(after));
        let (marked, after) = after.split_at_checked(self.span.len()).unwrap_or((after, ""));
        let mut hiding =
            !show_span && !before.contains('=') && !after.contains('=') && !before.starts_with('[');
        let mut mask = |text: &str, shown: bool| -> String {
            let hide = |piece: &str| {
                let word = piece.trim_end_matches(PUNCTUATION);
                let plain = shown || !hiding || ENTRY.contains(&word) || HOOK.contains(&word);
                hiding |= piece.ends_with('=');
                if plain { piece.into() } else { "*".repeat(word.width()) + &piece[word.len()..] }
            };
            text.replace('\t', " ").split_inclusive(PUNCTUATION).map(hide).collect()
        };
        let (before, marked, after) =
            (mask(before, false), mask(marked, show_span), mask(after, false));
        let before: String =
            before.chars().skip(before.chars().count().saturating_sub(CONTEXT)).collect();
        let [marked, after] =
            [marked, after].map(|text| text.chars().take(CONTEXT).collect::<String>());
        let underline =
            format!("{}{}", " ".repeat(before.width()), "^".repeat(marked.width().max(1)));
        ErrorKind::Input
            .problem(format!("{}: {why}", self.place()))
            .because(format!("| {before}{marked}{after}\n| {underline}"))
            .next(next)
    }

    fn mismatch(&self, wanted: &str) -> Problem {
        self.refuse_unseen(
            &format!("this is {}, not {wanted}", self.value.type_str()),
            &format!("Write {wanted}."),
        )
    }

    fn child(&self, key_span: Range<usize>, value: &Spanned<DeValue<'static>>) -> Self {
        Self {
            document: self.document.clone(),
            span: value.span(),
            key_span,
            value: value.get_ref().clone(),
        }
    }

    pub fn is_table(&self) -> bool {
        self.value.is_table()
    }

    pub fn pairs(&self) -> Result<Vec<(String, Self)>, Problem> {
        let table = self.value.as_table().ok_or_else(|| self.mismatch("a table"))?;
        Ok(table
            .iter()
            .map(|(key, value)| (key.get_ref().trim().into(), self.child(key.span(), value)))
            .collect())
    }

    /// Keys are read in any letter case, and with `-` for `_`.
    pub fn fields(&self, known: &[&'static str]) -> Result<BTreeMap<&'static str, Self>, Problem> {
        let mut fields = BTreeMap::new();
        for (key, node) in self.pairs()? {
            let Some(&name) =
                known.iter().find(|name| **name == key.to_lowercase().replace('-', "_"))
            else {
                let nearest =
                    Some(suggestion(&key, known.iter().copied())).filter(|it| !it.is_empty());
                let next =
                    nearest.unwrap_or_else(|| format!("The keys here are {}.", known.join(", ")));
                return Err(node.refuse_key("there is no such key", next.trim()));
            };
            if fields.insert(name, node.clone()).is_some() {
                return Err(
                    node.refuse_key(&format!("{name} is set twice"), "Keep one of the two.")
                );
            }
        }
        Ok(fields)
    }

    /// One thing stands for a list of one.
    pub fn items(&self) -> Vec<Self> {
        match &self.value {
            DeValue::Array(items) => {
                items.iter().map(|item| self.child(self.key_span.clone(), item)).collect()
            }
            _ => vec![self.clone()],
        }
    }

    pub fn text(&self) -> Result<String, Problem> {
        match &self.value {
            DeValue::String(text) => Ok(text.to_string()),
            _ => Err(self.mismatch("text in quotes")),
        }
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        let spelled = || self.value.as_str()?.trim().to_lowercase().parse().ok();
        self.value.as_bool().or_else(spelled).ok_or_else(|| self.mismatch("true or false"))
    }

    pub fn number(&self) -> Result<usize, Problem> {
        self.text()
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .ok_or_else(|| self.mismatch("a whole number"))
    }

    /// Whether it is the second of two words.
    pub fn either(&self, words: [&str; 2]) -> Result<bool, Problem> {
        let text = self.text()?;
        let found = words.iter().position(|word| word.eq_ignore_ascii_case(text.trim()));
        let next = || format!("Write \"{}\" or \"{}\".", words[0], words[1]);
        found
            .map(|index| index == 1)
            .ok_or_else(|| self.refuse("this is not a choice here", &next()))
    }

    pub fn parsed<T>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, &'static str>,
    ) -> Result<T, Problem> {
        parse(&self.text()?)
            .map_err(|advice| self.refuse("this cannot be read", &format!("Please {advice}.")))
    }

    pub fn checked<T>(&self, parse: impl FnOnce(&str) -> Result<T, Problem>) -> Result<T, Problem> {
        parse(&self.text()?).map_err(|problem| self.blame(&problem))
    }

    pub fn blame(&self, problem: &Problem) -> Problem {
        self.refuse(&problem.in_brief(), problem.next.as_deref().unwrap_or("Correct it."))
    }
}

/// A copy that does not borrow the text. Numbers become text, so quotes around one make no difference.
fn detached(value: &DeValue<'_>) -> DeValue<'static> {
    let inner =
        |value: &Spanned<DeValue<'_>>| Spanned::new(value.span(), detached(value.get_ref()));
    match value {
        DeValue::Table(table) => {
            let key = |key: &Spanned<DeString<'_>>| {
                Spanned::new(key.span(), key.get_ref().to_string().into())
            };
            DeValue::Table(table.iter().map(|(name, value)| (key(name), inner(value))).collect())
        }
        DeValue::Array(items) => DeValue::Array(items.iter().map(inner).collect()),
        DeValue::Boolean(flag) => DeValue::Boolean(*flag),
        DeValue::String(text) => DeValue::String(text.to_string().into()),
        DeValue::Integer(number) => DeValue::String(number.to_string().into()),
        DeValue::Float(number) => DeValue::String(number.to_string().into()),
        DeValue::Datetime(date) => DeValue::Datetime(*date),
    }
}
