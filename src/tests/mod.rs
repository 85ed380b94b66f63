//! Tests that run the real commands and the real AWS SDK against the simulator, on a virtual clock.
//! They are compiled into the library so that its internals do not have to be public.

mod audit;
mod busy_account;
mod campaign;
mod cleanup;
mod code_deploy;
mod commands;
mod config_file;
mod drills;
mod fault_injector;
mod fidelity;
mod fuzz;
mod github_actions;
mod hooks;
mod in_place;
mod json_events;
mod kinds;
mod other_deployments;
mod plans;
mod post_delete_check;
mod preflight;
mod readers;
mod released_journals;
mod reports;
mod rng;
mod rotation;
mod runbook;
mod screens;
mod secrecy;
mod secrets_manager;
mod stop_anywhere;
mod team;
mod tui_equivalents;
mod watch;
mod waves;
mod world;
