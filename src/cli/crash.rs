//! Reports panics and internal errors through color-eyre, and records them in the log file.
//!
//! The TUI wraps the panic hook that is installed here, so that it restores the terminal first.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::panic::{self, Location, PanicHookInfo};
use std::sync::atomic::{AtomicBool, Ordering};

use color_eyre::Report;
use color_eyre::config::{HookBuilder, Theme};

use super::exit::{Exit, print_error_event, report_failure};
use crate::domain::ErrorKind;
use crate::report::{AnnotationLevel, Console, OutputFormat, plain};

/// Whether any thread or task has panicked.
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

/// Installs the hooks that print panics and format internal errors.
pub fn install_hooks() {
    let no_color = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let is_dumb = env::var_os("TERM").is_some_and(|term| term == "dumb");
    let use_color = io::stderr().is_terminal() && !no_color && !is_dumb;
    let theme = if use_color { Theme::dark() } else { Theme::new() };
    let (panic_hook, eyre_hook) = HookBuilder::new()
        .theme(theme)
        .panic_section(concat!(
            "This is a bug in changeover ",
            env!("CARGO_PKG_VERSION"),
            ". Please report it.\n",
            "If a rotation was in progress, `changeover status` shows how to resume it."
        ))
        .into_hooks();
    eyre_hook.install().ok();
    panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.store(true, Ordering::SeqCst);
        log_panic(panic);
        // `eprintln!` would panic again if the terminal has closed, and so abort the process.
        writeln!(io::stderr(), "{}", panic_hook.panic_report(panic)).ok();
    }));
}

fn log_panic(panic: &PanicHookInfo) {
    let location = panic.location().map(ToString::to_string);
    // A message that was formatted at run time could contain a secret value. A literal cannot.
    let literal_message = panic.payload().downcast_ref::<&'static str>().copied();
    tracing::error!(location, reason = literal_message, "panicked");
}

/// Prints a failure of changeover itself, with the location of the caller, and returns the exit
/// code for it.
#[track_caller]
pub fn report_internal_error(console: &mut Console, format: OutputFormat, report: &Report) -> Exit {
    let location = Location::caller();
    tracing::error!(%location, "internal error");
    let problem =
        ErrorKind::Error.problem(report.to_string()).because(report.root_cause().to_string());
    print_error_event(console, format, &problem);
    // The console would strip the report's colors, so it is written directly.
    writeln!(io::stderr(), "Internal error at {location}: {report:?}").ok();
    console.annotate(AnnotationLevel::Error, &plain::problem(&problem));
    Exit::Error
}

/// Returns `exit`, unless it would report success after a background task panicked.
///
/// Tokio catches a panic in a spawned task, so the command may have continued without that task.
pub fn account_for_panics(console: &mut Console, format: OutputFormat, exit: Exit) -> Exit {
    if exit != Exit::Done || !HAS_PANICKED.load(Ordering::SeqCst) {
        return exit;
    }
    let problem = ErrorKind::Error
        .problem("a background task crashed, so the command may not have finished its work")
        .next("Check the rotation with `changeover status`, and report the crash shown above.");
    report_failure(console, format, &problem)
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::{env, fs};

    use super::install_hooks;
    use crate::cli::logging::file_subscriber;

    /// Runs this test again as a child process, where it panics.
    #[test]
    fn a_panic_is_reported_with_its_location_and_logged_without_its_formatted_message() {
        const CHILD_LOG_FILE: &str = "CHANGEOVER_TEST_CRASH_LOG";
        const MARKER: &str = "could-be-a-secret";
        if let Some(path) = env::var_os(CHILD_LOG_FILE) {
            let _logging =
                tracing::subscriber::set_default(file_subscriber(path.as_ref()).unwrap());
            install_hooks();
            panic!("unexpected {}", MARKER.to_owned());
        }
        let folder = tempfile::tempdir().unwrap();
        let log_file = folder.path().join("log");
        let child = Command::new(env::current_exe().unwrap())
            .args(["a_panic_is_reported_with_its_location", "--nocapture"])
            .env(CHILD_LOG_FILE, &log_file)
            .env("RUST_BACKTRACE", "0")
            .output()
            .unwrap();

        let report = String::from_utf8(child.stderr).unwrap();
        assert!(report.contains(&format!("Location: {}:", file!())), "{report}");
        assert!(report.contains("This is a bug in changeover"), "{report}");
        assert!(!report.contains('\x1b'), "colors were written to a pipe: {report:?}");
        let log = fs::read_to_string(log_file).unwrap();
        assert!(log.contains(file!()) && !log.contains(MARKER), "{log}");
    }
}
