//! Commands that the operator can paste, with the flags that lead back to the same place.

use crate::domain::Account;
use crate::domain::text::shell_word;
use crate::machine::Rotation;
use crate::query::FixCommand;

#[derive(Clone, Debug, Default)]
pub struct CommandBuilder {
    /// What comes between `changeover` and the verb, such as `demo --`.
    pub before: Vec<String>,
    /// Flags such as `--state DIR`.
    pub after: Vec<String>,
    /// Commands name the region only where it would not be found by itself.
    pub names_region: bool,
}

impl CommandBuilder {
    pub fn on(&self, verb: &str, rotation: &Rotation, flags: &[&str]) -> String {
        let region = ["--region", &rotation.header.account.region];
        let region = region.into_iter().filter(|_| self.names_region);
        self.line([verb, rotation.id()].into_iter().chain(flags.iter().copied()).chain(region))
    }

    pub fn mend(&self, mend: &FixCommand, account: &Account) -> String {
        let region = ["--region", &account.region];
        match mend {
            FixCommand::Changeover(words) => {
                let region = region.into_iter().filter(|_| self.names_region);
                self.line(words.iter().map(String::as_str).chain(region))
            }
            FixCommand::Aws(words) => {
                let shared = self
                    .after
                    .chunks(2)
                    .filter(|flag| !["--state", "--config"].contains(&&*flag[0]))
                    .flatten();
                let words = words.iter().chain(shared).map(String::as_str);
                Vec::from_iter(["aws"].into_iter().chain(words).chain(region).map(shell_word))
                    .join(" ")
            }
        }
    }

    pub fn line<'a>(&'a self, words: impl IntoIterator<Item = &'a str>) -> String {
        let [before, after] = [&self.before, &self.after].map(|it| it.iter().map(String::as_str));
        let words = ["changeover"].into_iter().chain(before).chain(words).chain(after);
        words.map(shell_word).collect::<Vec<_>>().join(" ")
    }
}
