//! Reaching PostgreSQL: TLS, the pool, the schema, and the one connection that listens.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Pool, Runtime};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::Notify;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{PATIENCE, PostgresOptions, explain};
use crate::{FORMAT_VERSION, StoreError, failed};

/// What takes the schema from each version to the next.
const MIGRATIONS: [&str; FORMAT_VERSION as usize] = [include_str!("1.sql")];

#[derive(Clone)]
pub(super) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Server {
    pub fn new(options: &PostgresOptions) -> Result<Self, StoreError> {
        // The parser's own message may quote the password.
        let mut config: Config = options
            .url
            .parse()
            .map_err(|_| failed("the URL is not like postgres://user:password@host/database"))?;
        let local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            #[cfg(unix)]
            Host::Unix(_) => true,
        };
        // The usual default would let anyone on the path turn TLS off.
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local = config.get_hosts().iter().all(local)
                && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
            config.ssl_mode(if is_local { SslMode::Disable } else { SslMode::Require });
        }
        let theirs = config.get_options().unwrap_or_default().to_owned();
        config
            .application_name("freeexile")
            .connect_timeout(PATIENCE)
            .keepalives_idle(Duration::from_secs(10));
        config.options(format!(
            "{theirs} -c default_transaction_isolation=read\\ committed -c jit=off"
        ));

        let mut roots = rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
        for certificate in CertificateDer::pem_slice_iter(&options.trusted) {
            roots.add(certificate.map_err(failed)?).map_err(failed)?;
        }
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds"
        )]
        let builder = rustls::ClientConfig::builder_with_provider(
            rustls::crypto::ring::default_provider().into(),
        );
        let tls = builder
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    pub fn pool(&self, connections: usize) -> Result<Pool, StoreError> {
        let manager = Manager::new(self.config.clone(), self.tls.clone());
        Pool::builder(manager)
            .max_size(connections.max(1))
            .runtime(Runtime::Tokio1)
            .create_timeout(Some(PATIENCE))
            .build()
            .map_err(failed)
    }

    /// A connection outside the pool. Each notification that it gets wakes `woken`.
    pub async fn connect(&self, woken: Arc<Notify>) -> Result<Client, StoreError> {
        let connected = tokio::time::timeout(PATIENCE, self.config.connect(self.tls.clone())).await;
        let (client, mut connection) =
            connected.map_err(|_| failed("PostgreSQL does not answer"))?.map_err(explain)?;
        tokio::spawn(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|cx| connection.poll_message(cx)).await
            {
                if let AsyncMessage::Notification(_) = message {
                    woken.notify_one();
                }
            }
        });
        Ok(client)
    }

    /// What to call it in a message.
    pub fn name(&self) -> String {
        format!(
            "the database {}",
            self.config.get_dbname().or(self.config.get_user()).unwrap_or_default()
        )
    }
}

/// Makes the schema, or brings it up to this release's.
pub(super) async fn migrate(client: &mut Client) -> Result<(), StoreError> {
    let transaction = client.transaction().await.map_err(explain)?;
    let begin = "SET LOCAL idle_in_transaction_session_timeout = '10s'; SELECT pg_advisory_xact_lock(4000);
        CREATE SCHEMA IF NOT EXISTS freeexile; CREATE TABLE IF NOT EXISTS freeexile.versions (version integer PRIMARY KEY)";
    transaction.batch_execute(begin).await.map_err(explain)?;
    let found = transaction.query_one("SELECT coalesce(max(version), 0), current_setting('synchronous_commit') FROM freeexile.versions", &[]).await.map_err(explain)?;
    let version = found.get::<_, i32>(0) as u32;
    if found.get::<_, &str>(1) == "off" {
        return Err(failed(
            "synchronous_commit is off, so a confirmed change could be lost: turn it on for this database",
        ));
    }
    for (next, migration) in
        (version + 1..).zip(MIGRATIONS.get(version as usize..).ok_or(StoreError::Newer(version))?)
    {
        transaction
            .batch_execute(&format!("{migration}; INSERT INTO freeexile.versions VALUES ({next})"))
            .await
            .map_err(explain)?;
    }
    transaction.commit().await.map_err(explain)
}
