//! Helpers that format text for people to read.

use std::fmt::Display;
use std::time::Duration;

use jiff::Timestamp;

/// Returns whether `c` is a control character, or a Unicode mark that reorders the text around it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns `text` as one line that is safe to print. Line breaks and tabs become spaces, and other
/// unprintable characters, which a terminal might act on, are replaced.
pub fn sanitize(text: &str) -> String {
    let make_printable = |c| match c {
        '\n' | '\r' | '\t' => ' ',
        c if is_unprintable(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(make_printable).collect()
}

/// Formats a number with its noun, such as `1 task` or `2 tasks`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Joins every item, as in `a, b and c`. Unlike [`list`], it leaves none out.
pub fn list_all<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    let Some(last) = items.pop() else { return String::new() };
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

/// Formats the time from `then` to `now` in its largest unit, such as `3d`.
pub fn format_age(then: Timestamp, now: Timestamp) -> String {
    format_days(duration_between(then, now))
}

/// Joins the first four items and counts the rest, as in `a, b, c, d and 2 more`.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const MAX_SHOWN: usize = 4;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(MAX_SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Formats a time in UTC, such as `2026-12-25 12:00:00Z`.
pub fn format_time(time: Timestamp) -> String {
    time.strftime("%F %H:%M:%SZ").to_string()
}

/// Formats a duration in its two largest units, such as `45s`, `2m 5s` or `3h`.
pub fn format_duration(duration: Duration) -> String {
    let two_units = |large: u64, large_unit: char, small: u64, small_unit: char| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small}{small_unit}"),
    };
    let seconds = duration.as_secs();
    match seconds {
        0..=90 => format!("{seconds}s"),
        91..3600 => two_units(seconds / 60, 'm', seconds % 60, 's'),
        3600..86400 => two_units(seconds / 3600, 'h', seconds % 3600 / 60, 'm'),
        _ => two_units(seconds / 86400, 'd', seconds % 86400 / 3600, 'h'),
    }
}

/// Formats the age of a secret in whole days, such as `412d`. Less than a day is in a smaller unit.
pub fn format_days(age: Duration) -> String {
    format_duration(age).split(' ').take(1).collect()
}

/// Returns the time from `earlier` to `later`, or zero if a clock went backwards.
pub fn duration_between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

/// Returns ` Did you mean X?`, with a leading space, if one of `known` is similar to `typed`.
/// Otherwise returns an empty string.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MIN_SIMILARITY: f64 = 0.8;
    let typed = typed.to_lowercase();
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity > MIN_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, closest)| format!(" Did you mean {closest}?"))
        .unwrap_or_default()
}

/// Returns up to three of the `known` names that contain `typed` or are a few edits away from it,
/// the closest first. Paths often share a long prefix, so a common start counts for nothing.
pub fn similar_names<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    const MAX_SUGGESTIONS: usize = 3;
    const MAX_EDITS: usize = 3;
    let typed = typed.to_lowercase();
    let last_segment = |name: &str| name.rsplit('/').next().unwrap_or_default().to_owned();
    let mut similar = Vec::new();
    for name in known {
        let lower = name.to_lowercase();
        let edits = strsim::damerau_levenshtein(&typed, &lower);
        let segment_edits =
            strsim::damerau_levenshtein(&last_segment(&typed), &last_segment(&lower));
        if edits <= MAX_EDITS || segment_edits <= 1 || lower.contains(&typed) {
            similar.push((edits, name));
        }
    }
    similar.sort();
    similar.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name.into()).collect()
}

/// Quotes `word` as one argument of a command that someone will paste into a shell.
pub fn shell_quote(word: &str) -> String {
    let word = sanitize(word);
    shlex::try_quote(&word).map(String::from).unwrap_or_default()
}

/// Capitalizes `text` if it starts with an ordinary word, which is one that has only lower-case
/// letters. Resource names are case-sensitive, and usually contain a slash, colon, digit, hyphen,
/// period or underscore, so they are left unchanged. So is the name of this program.
pub fn capitalize(text: &str) -> String {
    let first_word = text.split(' ').next().unwrap_or_default().trim_end_matches([',', ';']);
    let is_ordinary_word = first_word.chars().all(|c| c.is_ascii_lowercase() || c == '\'');
    let mut text = text.to_owned();
    if is_ordinary_word
        && first_word != "changeover"
        && let Some(first_letter) = text.get_mut(..1)
    {
        first_letter.make_ascii_uppercase();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_reordering_marks_are_replaced() {
        assert_eq!(sanitize("a\x1b[2Jb\u{9b}c\u{202e}\nd"), "a�[2Jb�c� d");
    }

    #[test]
    fn durations_show_their_two_largest_units() {
        let shown =
            [0, 60, 125, 900, 3660, 259_200].map(|secs| format_duration(Duration::from_secs(secs)));
        assert_eq!(shown, ["0s", "60s", "2m 5s", "15m", "1h 1m", "3d"]);
    }

    #[test]
    fn shell_syntax_is_quoted() {
        assert_eq!(shell_quote("/tmp/state"), "/tmp/state");
        assert_eq!(shell_quote("a $(b)"), "'a $(b)'");
    }

    #[test]
    fn an_ordinary_first_word_is_capitalized() {
        for (text, expected) in [
            ("access was denied", "Access was denied"),
            ("interrupted", "Interrupted"),
            ("someone's deployment replaced ours", "Someone's deployment replaced ours"),
            ("meanwhile, it was deleted", "Meanwhile, it was deleted"),
        ] {
            assert_eq!(capitalize(text), expected);
        }
    }

    #[test]
    fn a_name_is_not_capitalized() {
        for name in [
            "prod/api",
            "api:41",
            "web2",
            "my-rule",
            "after_delete",
            "plan.toml",
            "é",
            "changeover",
        ] {
            let text = format!("{name} failed");
            assert_eq!(capitalize(&text), text);
        }
        assert_eq!(capitalize(""), "");
    }
}
