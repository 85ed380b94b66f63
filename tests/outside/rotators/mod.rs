//! Runs the rotators against real PostgreSQL and MySQL servers, and against moto's IAM.

mod access_keys;
mod deployment;
mod interference;
mod kills;
mod preflight;
mod rotations;
mod server;
