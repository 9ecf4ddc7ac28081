//! A socket that serves HTTP/1 and HTTP/2, under TLS if a certificate is given.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::ServerError;
use crate::config::TlsFiles;

const MAX_CONNECTIONS: usize = 16_384;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Also ends an idle connection, so it is longer than a proxy's or a client's usual keep-alive.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub(crate) struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

fn acceptor(files: &TlsFiles) -> Result<TlsAcceptor, ServerError> {
    let (chain, key) = (files.certificate_chain.display(), files.key.display());
    let certificates = CertificateDer::pem_file_iter(&files.certificate_chain)
        .and_then(Iterator::collect)
        .map_err(|cause| ServerError::Tls(format!("cannot read the certificate {chain}: {cause}")))?;
    let secret = PrivateKeyDer::from_pem_file(&files.key)
        .map_err(|cause| ServerError::Tls(format!("cannot read the key {key}: {cause}")))?;
    #[allow(deprecated, reason = "object_store links ring already, and another provider is another C library to build")]
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let mut config = builder
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(certificates, secret))
        .map_err(|cause| ServerError::Tls(format!("cannot use {chain} with {key}: {cause}")))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

impl Listener {
    pub(crate) async fn bind(address: SocketAddr, tls: Option<&TlsFiles>) -> Result<Self, ServerError> {
        let tls = tls.map(acceptor).transpose()?;
        let socket = TcpListener::bind(address).await.map_err(|source| ServerError::Listen { address, source })?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    pub(crate) fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// After `draining`, takes no more connections and returns when the requests under way are answered.
    pub(crate) async fn serve(self, router: Router, draining: CancellationToken) -> Result<(), ServerError> {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = draining.cancelled() => break,
                Some(_) = connections.join_next() => {}
                accepted = self.socket.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(open_connection(stream, self.tls.clone(), router.clone(), draining.clone()))),
                    Err(error) => {
                        tracing::warn!(%error, "could not accept a connection");
                        tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                    }
                },
            }
        }
        drop(self.socket);
        while connections.join_next().await.is_some() {}
        Ok(())
    }
}

async fn open_connection(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, draining: CancellationToken) {
    let spoke = draining.run_until_cancelled(timeout(HEADER_TIMEOUT, stream.readable())).await;
    if !matches!(spoke, Some(Ok(Ok(())))) || stream.set_nodelay(true).is_err() {
        return;
    }
    match tls {
        None => serve_http(stream, router, draining).await,
        Some(tls) => match timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
            Ok(Ok(stream)) => serve_http(stream, router, draining).await,
            failed => tracing::debug!(error = ?failed.map(|handshake| handshake.err()), "no TLS handshake"),
        },
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    draining: CancellationToken,
) {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(HEADER_TIMEOUT).adaptive_window(true);
    let mut connection =
        std::pin::pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    let ended = match draining.run_until_cancelled(connection.as_mut()).await {
        Some(ended) => ended,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "a connection ended early");
    }
}
