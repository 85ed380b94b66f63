//! A state store that can only be read.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Journal, JournalSummary, Replay, Store};
use crate::domain::{Account, ErrorKind, Operator, Problem, Remedy, Workload};
use crate::machine::{Header, Record, Rotation};

/// Refuses to create or lock any journal of the store that it wraps.
///
/// Every write to AWS is journaled first, so this prevents those too.
pub struct ReadOnlyStore(pub Arc<dyn Store>);

fn refusal() -> Problem {
    ErrorKind::Refused
        .problem("nothing can be changed in read-only mode")
        .offering(Remedy::LeaveReadOnlyMode)
}

#[async_trait]
impl Store for ReadOnlyStore {
    async fn create(
        &self,
        _header: &Header,
        _records: &[Record],
        _operator: &Operator,
    ) -> Result<Box<dyn Journal>, Problem> {
        Err(refusal())
    }

    async fn open(
        &self,
        _id: &str,
        _operator: &Operator,
    ) -> Result<(Box<dyn Journal>, Rotation), Problem> {
        Err(refusal())
    }

    async fn lock_services(
        &self,
        _account: &Account,
        _services: &[Workload],
        _operator: &Operator,
    ) -> Result<Box<dyn Send>, Problem> {
        Err(refusal())
    }

    async fn read(&self, id: &str) -> Result<Replay, Problem> {
        self.0.read(id).await
    }

    async fn lock_holder(&self, id: &str) -> Result<Option<Operator>, Problem> {
        self.0.lock_holder(id).await
    }

    async fn list(&self) -> Result<Vec<JournalSummary>, Problem> {
        self.0.list().await
    }
}
