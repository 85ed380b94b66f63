//! Parses `.env` files. Tools disagree on much of the syntax, so any line that they would read
//! differently is refused.

use std::fmt;

use thiserror::Error;

use crate::domain::SecretValue;

/// One `KEY=VALUE` assignment.
pub struct Assignment {
    /// The line on which the assignment starts, counted from 1.
    pub line: usize,
    pub key: String,
    pub value: SecretValue,
    /// Whether the value is unquoted and was ended by ` #`, which starts a comment.
    pub ends_at_comment: bool,
}

/// A line of a `.env` file was refused. It never contains any part of a value.
#[derive(Debug, Error, PartialEq, Eq)]
pub struct DotenvError {
    /// The line on which the assignment starts, counted from 1.
    pub line: usize,
    /// The line's key, or `None` if what looks like a key may be part of a value.
    pub key: Option<String>,
    #[source]
    pub reason: LineError,
}

impl fmt::Display for DotenvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => write!(f, "line {} ({key}): {}", self.line, self.reason),
            None => write!(f, "line {}: {}", self.line, self.reason),
        }
    }
}

/// What is wrong with a line of a `.env` file.
#[derive(Debug, Error, PartialEq, Eq)]
pub enum LineError {
    /// The line has no valid key followed by `=`.
    #[error("it is not in the form KEY=VALUE")]
    NotAnAssignment,
    /// The value is empty.
    #[error("its value is empty, which SSM does not allow")]
    EmptyValue,
    /// The value's opening quote has no closing quote.
    #[error("its quote is never closed")]
    UnclosedQuote,
    /// A double-quoted value has an escape other than `\n`, or has any escape after `export`.
    #[error("it has a backslash in double quotes, which tools read differently")]
    BackslashInDoubleQuotes,
    /// Something other than a comment follows the closing quote.
    #[error("there is text after its closing quote")]
    TextAfterQuote,
    /// A quoted value contains a CRLF line ending.
    #[error("it spans lines that end in CRLF, which tools read differently")]
    CrlfInQuotes,
    /// The value starts with a backtick.
    #[error("it is in backticks, which tools read differently")]
    Backticks,
    /// An unquoted value ends in a backslash, which may be meant to continue the line.
    #[error("it ends in a backslash")]
    TrailingBackslash,
    /// A value that is not in single quotes contains shell expansion syntax.
    #[error("it contains ${{, $$ or $(, which some tools expand")]
    ShellExpansion,
}

/// A value that was read from the start of some text.
struct ParsedValue<'a> {
    value: SecretValue,
    ends_at_comment: bool,
    /// The text after the value's last line.
    rest: &'a str,
}

/// Returns the assignments in `text`, in order.
pub fn parse(text: &str) -> Result<Vec<Assignment>, DotenvError> {
    let mut assignments = Vec::new();
    let mut unread = text;
    let mut line = 1;
    while !unread.is_empty() {
        let (first_line, mut rest) = split_first_line(unread);
        let content = first_line.trim();
        if !content.is_empty() && !content.starts_with('#') {
            let (assignment, after_value) = parse_assignment(unread, line)?;
            assignments.push(assignment);
            rest = after_value;
        }
        let consumed = &unread[..unread.len() - rest.len()];
        line += consumed.matches('\n').count();
        unread = rest;
    }
    Ok(assignments)
}

/// Returns whether `key` has both upper and lower case, as base64 does. Such a key may be part of
/// a value that lost its quotes, so errors must not show it.
pub fn may_be_base64(key: &str) -> bool {
    key.contains(|c: char| c.is_ascii_lowercase()) && key.contains(|c: char| c.is_ascii_uppercase())
}

fn split_first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// Parses the assignment at the start of `text`. Returns it and the text that follows it.
fn parse_assignment(text: &str, line: usize) -> Result<(Assignment, &str), DotenvError> {
    let (first_line, _) = split_first_line(text);
    let has_equals = first_line.contains('=');
    let before_equals = first_line.split('=').next().unwrap_or_default();
    let exported_key =
        before_equals.trim().strip_prefix("export").filter(|key| key.starts_with([' ', '\t']));
    let key = exported_key.unwrap_or(before_equals).trim();

    // A line whose first = looks like padding may be base64 that lost its quotes.
    let from_equals = first_line[before_equals.len()..].trim_end();
    let looks_like_padding = matches!(from_equals, "" | "=") || from_equals.starts_with("==");
    let may_be_value = may_be_base64(key) || (!has_equals && key.to_uppercase() != key);
    let is_key = is_valid_key(key) && !(looks_like_padding && may_be_value);
    let error = |reason| {
        let printable_key = if is_key && !may_be_value { Some(key.into()) } else { None };
        DotenvError { line, key: printable_key, reason }
    };
    if !is_key || !has_equals {
        return Err(error(LineError::NotAnAssignment));
    }

    let after_equals = &text[before_equals.len() + 1..];
    let value_start = after_equals.trim_start_matches([' ', '\t']);
    let parsed = match value_start.chars().next() {
        Some(quote @ ('\'' | '"')) => {
            let is_exported = exported_key.is_some();
            parse_quoted(value_start, quote, is_exported)
        }
        _ => parse_unquoted(after_equals),
    };
    let ParsedValue { value, ends_at_comment, rest } = parsed.map_err(error)?;
    if value.length() == 0 {
        return Err(error(LineError::EmptyValue));
    }
    Ok((Assignment { line, key: key.into(), value, ends_at_comment }, rest))
}

fn is_valid_key(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

/// Parses a value that starts with `quote`. In double quotes `\n` is a line feed, except after
/// `export`: a shell may read that line too, and would keep the backslash.
fn parse_quoted(text: &str, quote: char, is_exported: bool) -> Result<ParsedValue<'_>, LineError> {
    let (inside, after_quote) = text[1..].split_once(quote).ok_or(LineError::UnclosedQuote)?;
    let (line_end, rest) = split_first_line(after_quote);

    let backslashes = inside.matches('\\').count();
    let allowed_backslashes = if is_exported { 0 } else { inside.matches("\\n").count() };
    if quote == '"' && backslashes > allowed_backslashes {
        return Err(LineError::BackslashInDoubleQuotes);
    }
    let is_comment = line_end.starts_with([' ', '\t']) && line_end.trim_start().starts_with('#');
    if !line_end.trim().is_empty() && !is_comment {
        return Err(LineError::TextAfterQuote);
    }
    if inside.contains('\r') {
        return Err(LineError::CrlfInQuotes);
    }
    let value = if quote == '"' {
        check_no_expansion(inside)?;
        SecretValue::new(inside.replace("\\n", "\n"))
    } else {
        SecretValue::new(inside)
    };
    Ok(ParsedValue { value, ends_at_comment: false, rest })
}

fn parse_unquoted(text: &str) -> Result<ParsedValue<'_>, LineError> {
    let (line, rest) = split_first_line(text);
    let comment_start = [" #", "\t#"].iter().filter_map(|marker| line.find(marker)).min();
    let value = line[..comment_start.unwrap_or(line.len())].trim_matches([' ', '\t', '\r']);
    check_no_expansion(value)?;
    if value.starts_with('`') {
        return Err(LineError::Backticks);
    }
    if value.ends_with('\\') {
        return Err(LineError::TrailingBackslash);
    }
    let ends_at_comment = comment_start.is_some();
    Ok(ParsedValue { value: SecretValue::new(value), ends_at_comment, rest })
}

fn check_no_expansion(value: &str) -> Result<(), LineError> {
    if ["${", "$$", "$("].iter().any(|expansion| value.contains(expansion)) {
        return Err(LineError::ShellExpansion);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Option<String> {
        parse(text).ok().map(|assignments| assignments[0].value.expose().into())
    }

    #[test]
    fn unambiguous_values_are_read() {
        for (text, value) in [
            ("export T = 'x y' # why", "x y"),
            ("T=\"x#y\" # why", "x#y"),
            ("T=x#y", "x#y"),
            ("T=x #y", "x"),
            ("T=\"x$HOME\"", "x$HOME"),
            ("T='${x}\\n\\\\'", "${x}\\n\\\\"),
            ("T=x\\ny", "x\\ny"),
            ("T=\"x\\ny\"", "x\ny"),
            ("T='x\ny'\nU=1", "x\ny"),
            ("\r\n# note\r\n  T=  {\"x\": 1}  \r\n", "{\"x\": 1}"),
            ("T=x==", "x=="),
        ] {
            assert_eq!(read(text).as_deref(), Some(value), "{text}");
        }
    }

    #[test]
    fn values_that_tools_read_differently_are_refused() {
        for value in [
            "x${y}",
            "x$$y",
            "\"$(y)\"",
            "\"x\\$y\"",
            "\"x\\\\ny\"",
            "\"x\\\"y\"",
            "\"x\\ty\"",
            "'x\r\ny'",
            "'x'\"'\"'y'",
            "\"x",
            "`x`",
            "",
            "''",
            " # x",
            "x\\",
            "\"{\"x\":1}\"",
        ] {
            assert_eq!(read(&format!("T={value}")), None, "{value}");
        }
        assert_eq!(read("export T=\"x\\ny\""), None);
        assert_eq!(read("T"), None);
    }

    #[test]
    fn an_error_has_the_right_line_and_no_part_of_a_value() {
        for padding in ["", "=", "=="] {
            let error =
                parse(&format!("A='1\n2'\n\nKEY=-----BEGIN\nMIIEcanary{padding}\n")).err().unwrap();
            assert_eq!(error.line, 5);
            assert_eq!(error.key, None);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn single_quotes_are_literal_whatever_follows(
            value in "[aé$\\\\\"#= \n{`]{1,12}",
            rest in "[Ké='\"\\\\# \n\r]{0,12}",
        ) {
            prop_assert_eq!(read(&format!("T='{value}'")), Some(value.clone()));
            let followed = read(&format!("T='{value}'\n{rest}"));
            prop_assert!(followed.is_none_or(|read| read == value));
        }
    }

    #[test]
    fn the_last_line_of_base64_is_not_shown_as_a_key() {
        for text in ["c2VjcmV0Zg==", "c2VjcmV0Zg==\""] {
            assert_eq!(parse(text).err().map(|error| error.key), Some(None));
        }
    }
}
