//! The PostgreSQL store, for one server or for the nodes of a cluster. Its rules are in `1.sql`.

mod connect;
mod leases;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use deadpool_postgres::{Object, Pool};
use tokio::sync::Notify;
use tokio::sync::mpsc::Sender;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, IsolationLevel, Row};

use connect::Server;

use crate::backup::Entry;
use crate::{Claim, Store, StoreError, Write, failed};

/// How long connecting may take, and a small call.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long any call may take. Its connection is then given up.
const CALL_PATIENCE: Duration = Duration::from_secs(20);
const EXPORT_ROWS: i32 = 2048;
/// How many later operations one that failed is remembered for. Only one whose caller has given up
/// lasts so long.
const REMEMBERED: i64 = 1 << 16;

type Parameters<'a> = [&'a (dyn ToSql + Sync)];

/// How to use a database.
#[derive(Clone, Default)]
pub struct PostgresOptions {
    /// Where it is. TLS is required unless it is on this machine, or `sslmode` says otherwise.
    pub url: String,
    /// PEM certificates to trust besides the public roots.
    pub trusted: Vec<u8>,
    /// The size of the pool.
    pub connections: usize,
    /// For a node of a cluster, the length of its lease. Without one, the server runs alone.
    pub lease: Option<Duration>,
}

/// A [`Store`] in PostgreSQL, which with a lease is also [`Leases`](crate::Leases).
pub struct PostgresStore {
    server: Server,
    pool: Pool,
    /// It holds a lone server's lock, or listens for a node and renews its lease.
    own: tokio::sync::Mutex<Option<Client>>,
    woken: Arc<Notify>,
    node: i64,
    lease: Duration,
    tokens: Mutex<Tokens>,
}

/// Numbers for the operations that must not happen twice.
#[derive(Default)]
struct Tokens {
    last: i64,
    /// Those that are under way or may be tried again, and for the latter a hash of what they do.
    unsure: BTreeMap<i64, Option<u64>>,
    hasher: RandomState,
}

impl PostgresStore {
    /// Connects, and makes or migrates the schema `freeexile`.
    pub async fn open(options: &PostgresOptions) -> Result<Self, StoreError> {
        let (server, woken) = (Server::new(options)?, Arc::new(Notify::new()));
        let mut own = server.connect(woken.clone()).await?;
        connect::migrate(&mut own).await?;
        let lease = options.lease.map(|it| it.as_secs_f64());
        // A server that has just stopped takes a moment to be seen to have.
        for _ in 0..10 {
            if let Some(node) =
                own.query_one("SELECT freeexile.join($1)", &[&lease]).await.map_err(explain)?.get(0)
            {
                let (pool, own) =
                    (server.pool(options.connections)?, lease.is_none().then_some(own).into());
                return Ok(Self {
                    server,
                    pool,
                    own,
                    woken,
                    node,
                    lease: options.lease.unwrap_or_default(),
                    tokens: Mutex::default(),
                });
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err(StoreError::InUse(server.name()))
    }

    async fn query(&self, sql: &str, parameters: &Parameters<'_>) -> Result<Vec<Row>, StoreError> {
        let client = self.pool.get().await.map_err(|error| match error {
            deadpool_postgres::PoolError::Backend(error) => explain(error),
            error => failed(error),
        })?;
        let work = async { client.query(&client.prepare_cached(sql).await?, parameters).await };
        match tokio::time::timeout(CALL_PATIENCE, work).await {
            Ok(rows) => rows.map_err(explain),
            Err(_) => {
                drop(Object::take(client));
                Err(failed("PostgreSQL does not answer"))
            }
        }
    }

    /// Calls a function whose first parameters are the node, a token and a floor, so that it does
    /// `what` at most once however often it is asked to.
    async fn once(
        &self,
        what: impl Hash,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, StoreError> {
        let tokens = || crate::lock(&self.tokens);
        let (token, floor, hash) = tokens().take(what);
        let result = self
            .query(sql, &[&[&self.node as _, &token as _, &floor as _], parameters].concat())
            .await;
        match result {
            Err(StoreError::Failed(_)) => tokens().unsure.insert(token, Some(hash)),
            _ => tokens().unsure.remove(&token),
        };
        result
    }

    async fn claim_as(&self, owner: &str, how: &str) -> Result<Claim, StoreError> {
        let found = self
            .query(
                "SELECT * FROM freeexile.claim($1, $2, $3)",
                &[&self.node, &owner.as_bytes(), &how],
            )
            .await?;
        let found = found.first().ok_or_else(|| failed("a claim gave nothing"))?;
        if let Some(holder) = found.get::<_, Option<i64>>(0) {
            return Err(StoreError::Held(holder as u64));
        }
        let names =
            found.get::<_, Vec<Vec<u8>>>(2).into_iter().map(text).collect::<Result<Vec<_>, _>>()?;
        Ok(Claim {
            epoch: found.get::<_, i64>(1) as u64,
            rows: names.into_iter().zip(found.get::<_, Vec<Vec<u8>>>(3)).collect(),
        })
    }
}

impl Tokens {
    fn take(&mut self, what: impl Hash) -> (i64, i64, u64) {
        let hash = self.hasher.hash_one(what);
        let retried =
            self.unsure.iter().find(|(_, it)| **it == Some(hash)).map(|(token, _)| *token);
        self.last += i64::from(retried.is_none());
        let token = retried.unwrap_or(self.last);
        self.unsure.insert(token, None);
        self.unsure.retain(|old, _| *old == token || self.last - *old < REMEMBERED);
        (token, self.unsure.keys().next().map_or(token, |oldest| *oldest) - 1, hash)
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn identify(&self, accounts: &[String]) -> Result<Vec<u64>, StoreError> {
        let ids = self.query("SELECT freeexile.identify($1)", &[&bytes(accounts)]).await?;
        Ok(ids.iter().map(|row| row.get::<_, i64>(0) as u64).collect())
    }

    async fn claim(&self, owner: &str) -> Result<Claim, StoreError> {
        self.claim_as(owner, "read").await
    }

    async fn commit(&self, group: &[Vec<Write>]) -> Result<(), StoreError> {
        let writes = || group.iter().flatten();
        let places: Vec<i32> = (0..)
            .zip(group)
            .flat_map(|(place, commit)| commit.iter().map(move |_| place))
            .collect();
        let (owners, epochs): (Vec<_>, Vec<_>) =
            writes().map(|it| (it.owner.as_bytes(), it.epoch.map(|it| it as i64))).unzip();
        let (rows, values): (Vec<_>, Vec<_>) =
            writes().map(|it| (it.row.as_bytes(), it.value.as_deref())).unzip();
        let sql = "SELECT freeexile.commit($1, $2, $3, $4, $5, $6, $7, $8)";
        self.once(
            (&owners, &epochs, &rows, &values),
            sql,
            &[&owners, &epochs, &places, &rows, &values],
        )
        .await
        .map(drop)
    }

    async fn read(&self, owner: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let rows = self
            .query(
                "SELECT name, value FROM freeexile.rows WHERE owner = $1 ORDER BY name",
                &[&owner.as_bytes()],
            )
            .await?;
        rows.iter().map(|row| Ok((text(row.get(0))?, row.get(1)))).collect()
    }

    async fn account(&self, player: u64) -> Result<Option<String>, StoreError> {
        let found = self
            .query("SELECT account FROM freeexile.accounts WHERE player = $1", &[&(player as i64)])
            .await?;
        found.first().map(|row| text(row.get(0))).transpose()
    }

    async fn forget(&self, account: &str) -> Result<(), StoreError> {
        self.query("DELETE FROM freeexile.accounts WHERE account = $1", &[&account.as_bytes()])
            .await
            .map(drop)
    }

    async fn export(&self, out: Sender<Vec<Entry>>) -> Result<(), StoreError> {
        let mut client = self.server.connect(Arc::default()).await?;
        let snapshot = client
            .build_transaction()
            .isolation_level(IsolationLevel::RepeatableRead)
            .read_only(true);
        let transaction = snapshot.start().await.map_err(explain)?;
        let everything =
            "SELECT 0, ''::bytea, ''::bytea, ''::bytea, player FROM freeexile.last_player
            UNION ALL SELECT 1, account, '', '', player FROM freeexile.accounts
            UNION ALL SELECT 2, owner, '', '', epoch FROM freeexile.owners
            UNION ALL SELECT 3, owner, name, value, 0 FROM freeexile.rows";
        let portal = transaction.bind(everything, &[]).await.map_err(explain)?;
        loop {
            let rows = transaction.query_portal(&portal, EXPORT_ROWS).await.map_err(explain)?;
            let entries = rows.iter().map(|row| {
                let (name, number) = (text(row.get(1))?, row.get::<_, i64>(4) as u64);
                Ok(match row.get(0) {
                    0 => Entry::LastPlayer { player: number },
                    1 => Entry::Account { account: name, player: number },
                    2 => Entry::Epoch { owner: name, epoch: number },
                    _ => Entry::Row { owner: name, row: text(row.get(2))?, value: row.get(3) },
                })
            });
            if rows.is_empty()
                || out.send(entries.collect::<Result<_, StoreError>>()?).await.is_err()
            {
                return Ok(());
            }
        }
    }

    async fn import(&self, entries: Vec<Entry>, replace: bool) -> Result<(), StoreError> {
        let columns = entries.into_iter().map(|entry| match entry {
            Entry::LastPlayer { player } => (0, Vec::new(), Vec::new(), Vec::new(), player as i64),
            Entry::Account { account, player } => {
                (1, account.into(), Vec::new(), Vec::new(), player as i64)
            }
            Entry::Epoch { owner, epoch } => {
                (2, owner.into(), Vec::new(), Vec::new(), epoch as i64)
            }
            Entry::Row { owner, row, value } => (3, owner.into(), row.into(), value, 0),
        });
        let (kinds, names, rows, values, numbers): (
            Vec<i32>,
            Vec<Vec<u8>>,
            Vec<Vec<u8>>,
            Vec<_>,
            Vec<_>,
        ) = columns.collect();
        let mut client = self.pool.get().await.map_err(failed)?;
        let transaction = client.transaction().await.map_err(explain)?;
        if replace {
            let clear = "TRUNCATE freeexile.accounts, freeexile.owners, freeexile.rows, freeexile.inbox; UPDATE freeexile.last_player SET player = 0";
            transaction.batch_execute(clear).await.map_err(explain)?;
        }
        let add = "WITH e AS (SELECT * FROM unnest($1::integer[], $2::bytea[], $3::bytea[], $4::bytea[], $5::bigint[]) AS e (kind, name, key, value, number)),
            p AS (UPDATE freeexile.last_player SET player = number FROM e WHERE kind = 0),
            a AS (INSERT INTO freeexile.accounts SELECT name, number FROM e WHERE kind = 1),
            o AS (INSERT INTO freeexile.owners SELECT name, number FROM e WHERE kind = 2)
            INSERT INTO freeexile.rows SELECT name, key, value FROM e WHERE kind = 3";
        transaction
            .execute(add, &[&kinds, &names, &rows, &values, &numbers])
            .await
            .map_err(explain)?;
        transaction.commit().await.map_err(explain)
    }
}

/// The library's own message says only what kind of error it is.
fn explain(error: tokio_postgres::Error) -> StoreError {
    match error.as_db_error().map(|it| (it.code().code(), it.message())) {
        Some(("FE001", _)) => StoreError::LeaseLost,
        Some(("FE002", place)) => place.parse().map_or_else(failed, StoreError::Fenced),
        Some((_, message)) => failed(format!("PostgreSQL: {message}")),
        None => failed(format!(
            "PostgreSQL: {error}{}",
            std::error::Error::source(&error).map(|it| format!(": {it}")).unwrap_or_default()
        )),
    }
}

fn bytes(names: &[String]) -> Vec<&[u8]> {
    names.iter().map(String::as_bytes).collect()
}

fn text(bytes: Vec<u8>) -> Result<String, StoreError> {
    String::from_utf8(bytes).map_err(failed)
}
