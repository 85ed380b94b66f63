//! Choosing a cluster, and then one of its services.

use crossterm::event::KeyCode;
use ratatui::prelude::*;

use super::editor::Editor;
use super::page::{Hint, Next};
use super::{Loaded, Page, Request, Screen, ScreenContext, page, table_view};
use crate::context::Context;
use crate::domain::{Controller, Problem, Service, ServiceRef};
use crate::tui::keys::{Binding, letter, on};
use crate::tui::theme::QUIET;
use crate::tui::widgets::{Cursor, Filter, fit, panel};
use crate::view::{self, Tone};

struct Picker {
    /// `None` while it is the cluster that is being picked.
    cluster: Option<String>,
    /// Each name, with what else there is to say about it.
    items: Vec<(String, String)>,
    shown: Vec<usize>,
    filter: Filter,
    cursor: Cursor,
}

enum Command {
    Choose,
    Look,
    Filter,
    Back,
}

pub async fn clusters(context: Context) -> Result<Box<dyn Page>, Problem> {
    let items = context.clusters().await?.into_iter().map(|name| (name, String::new()));
    Ok(Picker::over(None, items.collect()))
}

async fn services(context: Context, cluster: String) -> Result<Loaded, Problem> {
    let items = context
        .services(&cluster)
        .await?
        .iter()
        .map(|it| (it.id.name.clone(), details(it)))
        .collect();
    Ok(Loaded::Above(Picker::over(Some(cluster), items)))
}

fn details(service: &Service) -> String {
    let state = match (&service.controller, service.primary()) {
        (Controller::Other(controller), _) => format!("cannot be rotated: {controller}"),
        (_, Some(primary)) if service.is_deploying() => format!("{} (deploying)", primary.revision),
        (_, primary) => primary.map(|primary| primary.revision.to_string()).unwrap_or_default(),
    };
    format!("{:<10}{state}", format!("{}/{}", service.running, service.desired))
}

impl Picker {
    fn over(cluster: Option<String>, items: Vec<(String, String)>) -> Box<dyn Page> {
        page(Self {
            cluster,
            shown: (0..items.len()).collect(),
            items,
            filter: Filter::default(),
            cursor: Cursor::default(),
        })
    }

    fn noun(&self) -> &'static str {
        if self.cluster.is_some() { "service" } else { "cluster" }
    }
}

impl Screen for Picker {
    type Command = Command;
    type Question = ();

    fn place(&self) -> String {
        self.cluster.clone().unwrap_or_else(|| "New rotation".into())
    }

    fn advice(&self, _: &ScreenContext) -> [view::Line; 2] {
        let next = match (&self.items[..], &self.shown[..]) {
            ([], _) => Tone::Warning.says(format!(
                "There is no {} here. Are --profile and --region right?",
                self.noun()
            )),
            (_, []) => Tone::Warning.says("Nothing matches."),
            _ => Tone::Plain.says(format!(
                "Choose the {} whose secrets you want to rotate or rename.",
                self.noun()
            )),
        };
        [next, Tone::Quiet.says("Nothing changes until you confirm a step.")]
    }

    fn hints(&self, _: &ScreenContext) -> [Option<Hint>; 2] {
        let all_filtered_out = self.shown.is_empty() && !self.items.is_empty();
        [
            all_filtered_out.then_some(Hint { key: KeyCode::Esc, text: "Esc clears the filter." }),
            None,
        ]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _: &ScreenContext) {
        let title = if self.cluster.is_some() { "Services" } else { "Clusters" };
        let inside = panel(frame, area, &self.filter.title(title));
        let longest = self.items.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let width = longest
            .max(16)
            .min(usize::from(inside.width) - if self.cluster.is_some() { 42 } else { 4 });
        let heading = format!(
            "{}  {}",
            fit("NAME", width),
            if self.cluster.is_some() { "TASKS     REVISION" } else { "" }
        );
        self.cursor.draw(frame, inside, heading, self.shown.len(), |row| {
            let (name, details) = &self.items[self.shown[row]];
            vec![Span::raw(fit(name, width) + "  "), Span::styled(details, QUIET)]
        });
    }

    fn bindings(&self) -> Vec<Binding<Command>> {
        vec![
            on(KeyCode::Enter, "choose", "Choose this one", Command::Choose),
            match self.cluster {
                Some(_) => {
                    letter('i', "inspect", "Show its secrets and their readers", Command::Look)
                }
                None => {
                    letter('a', "audit", "Audit this cluster; that changes nothing", Command::Look)
                }
            },
            letter('/', "filter", "Filter by name, fuzzily", Command::Filter),
            on(KeyCode::Esc, "back", "Go back", Command::Back),
            letter('u', "", "Undo the last choice, as esc does", Command::Back),
        ]
    }

    fn command(&mut self, command: Command, around: &ScreenContext) -> Next<()> {
        let context = around.context.clone();
        let chosen = self.shown.get(self.cursor.row).map(|&index| self.items[index].0.clone());
        Next::Do(match (command, self.cluster.clone(), chosen) {
            (Command::Back, ..) => Request::Back,
            (Command::Look, None, cluster) => table_view::audit(cluster, around),
            (Command::Look, Some(cluster), Some(name)) => {
                table_view::inspect(ServiceRef { cluster, name }, around)
            }
            (Command::Choose, None, Some(cluster)) => {
                Request::load("Listing services", services(context, cluster))
            }
            (Command::Choose, Some(cluster), Some(name)) => {
                Request::load("Reading its secrets", async move {
                    Ok(Loaded::Above(page(
                        Editor::open(&context, &ServiceRef { cluster, name }).await?,
                    )))
                })
            }
            _ => Request::Nothing,
        })
    }

    fn scroll(&mut self, rows: isize) {
        self.cursor.by(rows, self.shown.len());
    }

    fn filter(&mut self) -> Option<&mut Filter> {
        Some(&mut self.filter)
    }

    fn refilter(&mut self) {
        self.shown = self.filter.rank(self.items.iter().map(|(name, _)| name.as_str()));
        self.cursor = Cursor::default();
    }
}
