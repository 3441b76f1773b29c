//! A node's lease, the owners that it holds, and its inbox.

use async_trait::async_trait;

use super::{PostgresStore, bytes, explain, text};
use crate::{Claim, Delivery, Leases, NodeStatus, Sent, StoreError, failed};

#[async_trait]
impl Leases for PostgresStore {
    fn node(&self) -> u64 {
        self.node as u64
    }

    // It has a connection of its own, so that a busy pool cannot cost the lease.
    async fn renew(&self, status: &str, draining: bool) -> Result<Vec<NodeStatus>, StoreError> {
        let mut own = self.own.lock().await;
        let kept = own.take();
        let work = async {
            let client = match kept {
                Some(client) => client,
                None => {
                    let client = self.server.connect(self.woken.clone()).await?;
                    client
                        .batch_execute(&format!("LISTEN freeexile_{}", self.node))
                        .await
                        .map_err(explain)?;
                    self.woken.notify_one();
                    client
                }
            };
            let sql = "SELECT * FROM freeexile.renew($1, $2, $3, $4)";
            let rows = client
                .query(sql, &[&self.node, &self.lease.as_secs_f64(), &status, &draining])
                .await
                .map_err(explain)?;
            Ok::<_, StoreError>((client, rows))
        };
        let (client, rows) = tokio::time::timeout(self.lease / 3, work)
            .await
            .map_err(|_| failed("PostgreSQL does not answer"))??;
        *own = Some(client);
        Ok(rows
            .iter()
            .map(|row| NodeStatus {
                node: row.get::<_, i64>(0) as u64,
                status: row.get(1),
                draining: row.get(2),
            })
            .collect())
    }

    async fn leave(&self) -> Result<(), StoreError> {
        self.query("DELETE FROM freeexile.nodes WHERE node = $1", &[&self.node]).await.map(drop)
    }

    async fn acquire(&self, owner: &str, adopting: bool) -> Result<Claim, StoreError> {
        self.claim_as(owner, if adopting { "adopt" } else { "hold" }).await
    }

    async fn release(&self, owners: &[String]) -> Result<(), StoreError> {
        self.once(owners, "SELECT freeexile.release($1, $2, $3, $4)", &[&bytes(owners)])
            .await
            .map(drop)
    }

    async fn send(&self, node: u64, notice: &[u8], owners: &[String]) -> Result<bool, StoreError> {
        let sql = "SELECT freeexile.send($1, $2, $3, $4, $5, $6)";
        let sent = self
            .once((node, notice, owners), sql, &[&(node as i64), &notice, &bytes(owners)])
            .await?;
        Ok(sent.first().is_some_and(|row| row.get(0)))
    }

    async fn collect(&self, done: &[u64]) -> Result<Vec<Delivery>, StoreError> {
        let done: Vec<_> = done.iter().map(|id| *id as i64).collect();
        let sql = "WITH removed AS (DELETE FROM freeexile.inbox WHERE node = $1 AND id = ANY ($2))
            SELECT id, sender, owners, epoch, name, value FROM freeexile.inbox WHERE node = $1 AND id <> ALL ($2) ORDER BY id";
        let delivery = |row: &tokio_postgres::Row| {
            let mut owners = row
                .get::<_, Vec<Vec<u8>>>(2)
                .into_iter()
                .map(text)
                .collect::<Result<Vec<_>, _>>()?;
            let sent = match row.get::<_, Option<Vec<u8>>>(4) {
                Some(name) => Sent::Row {
                    owner: owners.pop().unwrap_or_default(),
                    epoch: row.get::<_, i64>(3) as u64,
                    row: (text(name)?, row.get(5)),
                },
                None => Sent::Notice(row.get(5), owners),
            };
            Ok(Delivery {
                id: row.get::<_, i64>(0) as u64,
                from: row.get::<_, i64>(1) as u64,
                sent,
            })
        };
        self.query(sql, &[&self.node, &done]).await?.iter().map(delivery).collect()
    }

    async fn woken(&self) {
        self.woken.notified().await;
    }

    async fn holder(&self, owner: &str) -> Result<Option<u64>, StoreError> {
        let sql = "SELECT node FROM freeexile.owners WHERE owner = $1 AND freeexile.is_live(node)";
        Ok(self
            .query(sql, &[&owner.as_bytes()])
            .await?
            .first()
            .map(|row| row.get::<_, i64>(0) as u64))
    }
}
