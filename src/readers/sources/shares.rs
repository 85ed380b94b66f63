//! Finds the accounts and organizations that secrets are shared with.

use async_trait::async_trait;

use crate::aws::{AwsError, PartialResult};
use crate::domain::{Mentions, ReaderKind, SearchArea, Tier};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource, Scope};

/// The resource policies of the secrets.
pub struct Shares;

#[async_trait]
impl ReaderSource for Shares {
    fn area(&self) -> SearchArea {
        SearchArea::Shares
    }

    fn actions(&self) -> &'static [&'static str] {
        &["ssm:GetResourcePolicies"]
    }

    fn scope(&self) -> Scope {
        Scope::Secret
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let mut lookup = scan.context.look_up_secrets(scan.names.to_vec()).await?;
        // A parameter in the Standard tier cannot be shared.
        lookup.listed.retain(|_, listing| listing.metadata.tier != Tier::Standard);
        let lookups = lookup.listed.keys().map(|name| async move {
            let principals = scan.aws.secrets.shared_with(name, scan.account()).await?;
            Ok(principals.into_iter().map(|principal| (name, principal)).collect())
        });
        let mut shares = PartialResult::gather(lookups.collect()).await;
        shares.failure = shares.failure.or(lookup.denied.into_values().next());
        Ok(Findings::of(shares, |findings, (name, principal)| {
            let mut mentions = Mentions::default();
            if name.is_in_ssm() {
                scan.add_parameter(&mut mentions, None, name.as_str());
            } else {
                scan.add_secret(&mut mentions, None, name.without_prefix());
            }
            findings.add(ReaderKind::Share(principal), mentions);
        }))
    }
}
