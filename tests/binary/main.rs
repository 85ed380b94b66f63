//! The real binary, in real time, against `sim serve` on loopback.

mod connection;
// These need `/proc`, `timeout` and `setsid`.
#[cfg(target_os = "linux")]
mod hooks;
mod layers;
mod log_file;
mod manual;
mod pty;
mod sandbox;
mod terminal;
