//! Tests that run the real binary, in real time, against `sim serve` on a loopback port.

mod connection;
mod console;
mod doctor;
mod gateway;
// These tests need `/proc`, `timeout` and `setsid`.
#[cfg(target_os = "linux")]
mod hooks;
mod layers;
mod log_file;
mod manual;
mod pty;
mod sandbox;
mod sign_in;
// These tests need `/dev/full`.
#[cfg(target_os = "linux")]
mod streams;
mod terminal;
mod tls;
