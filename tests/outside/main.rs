//! Tests that run the real binary and `sim serve` with third-party servers and clients.
//!
//! Run them with `.ci/outside`, which installs those programs and starts the servers.

mod helpers;
mod iac_project;
mod moto;
mod moto_account;
mod moto_readers;
mod parity;
mod postgres;
mod pulumi;
mod rotators;
mod s3;
mod secrets_manager;
#[path = "../../benches/support/mod.rs"]
mod support;
mod terraform;
mod third_party_clients;
