//! Throwaway certificates, and an HTTPS server on loopback.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A server certificate and the authority that signed it, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Identity {
    pub fn new(hosts: &[&str]) -> Self {
        Self::issue(hosts).expect("a certificate")
    }

    fn issue(hosts: &[&str]) -> Result<Self, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        authority.distinguished_name.push(DnType::CommonName, "drydock lab");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let mut certificate = CertificateParams::new(hosts)?;
        // Python 3.13 and later insist on this, and on the authority's key usage.
        certificate.use_authority_key_identifier_extension = true;
        let certificate = certificate.signed_by(&key, &authority)?;
        Ok(Self { ca: authority.pem(), certificate: certificate.pem(), key: key.serialize_pem() })
    }

    pub fn ca_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.ca)
    }
}

/// rustls needs to be told once which cryptography to use.
pub fn init() {
    let _ = provider().install_default();
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, which loopback tests can do without")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Serves until it is dropped.
pub struct HttpsServer {
    pub url: String,
    pub identity: Identity,
    _stop: DropGuard,
}

impl HttpsServer {
    pub async fn start(router: axum::Router) -> Self {
        init();
        let identity = Identity::new(&["127.0.0.1"]);
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).expect("our own PEM");
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).expect("our own PEM");
        let config = rustls::ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .expect("the usual TLS versions")
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key);
        let mut config = config.expect("a matching key");
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port");
        let url = format!("https://{}", listener.local_addr().expect("a bound address"));

        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, service) = (acceptor.clone(), TowerToHyperService::new(router.clone()));
                connections.spawn(async move {
                    stream.set_nodelay(true).ok()?;
                    let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
                    auto::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await.ok()
                });
            }
        }));
        Self { url, identity, _stop: stop.drop_guard() }
    }
}
