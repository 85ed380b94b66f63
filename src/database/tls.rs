//! Decides which certificates a database server may present.

use std::path::Path;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::DatabaseErrorKind;
use super::server::Failure;
use crate::domain::{DatabaseRotator, Problem, Tls};
use crate::input::read_file;

/// What a server's certificate is verified against.
pub struct Trust {
    /// The certificates of the trusted authorities. rustls accepts each of them.
    pub roots: Vec<CertificateDer<'static>>,
    /// The name that the certificate must have.
    pub server_name: String,
}

impl Trust {
    /// Loads the authorities in the rotator's CA file, or else this machine's. Returns `None` if
    /// TLS is turned off.
    pub fn load(settings: &DatabaseRotator) -> Result<Option<Self>, Failure> {
        let Tls::Verify { ca_file, .. } = &settings.tls else { return Ok(None) };
        let mut roots = match ca_file {
            Some(path) => read_certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        roots.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
        if roots.is_empty() {
            let place =
                ca_file.as_ref().map_or("this machine".into(), |it| it.display().to_string());
            let cause = format!("{place} has no valid PEM certificate of an authority");
            return Err(DatabaseErrorKind::Tls.because(cause));
        }
        Ok(Some(Self { roots, server_name: settings.server_name().into() }))
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let text = read_file(path).map_err(|error| {
        DatabaseErrorKind::Tls.because(Problem::from(error).summary_and_cause())
    })?;
    Ok(CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect())
}
