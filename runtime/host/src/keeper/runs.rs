//! The server's own row, which numbers its runs and holds the key that signs session tokens.

use freeexile_store::{Claim, Store, StoreError, Write, backup};

use super::Keeper;

const SERVER: &str = "server";
const SESSION_KEY: &str = "session_key";

impl Keeper {
    /// Gives this run's number, and the key that signs session tokens, which the first run makes.
    pub(crate) async fn begin_run(&mut self) -> Result<(u64, [u8; 32]), StoreError> {
        if self.store.read(backup::UNFINISHED.0).await.is_ok_and(|rows| !rows.is_empty()) {
            return Err(StoreError::Failed(
                "a restore into it was cut short: run that again".into(),
            ));
        }
        loop {
            let Claim { epoch, rows } = self.store.claim(SERVER).await?;
            let known = rows.into_iter().find(|(row, _)| row == SESSION_KEY);
            let key = known
                .map_or_else(|| Ok(crate::auth::random()), |(_, key)| <[u8; 32]>::try_from(key));
            let key = key.map_err(|_| StoreError::Failed("its session key is damaged".into()))?;
            let write = Write {
                owner: SERVER.into(),
                epoch: Some(epoch),
                row: SESSION_KEY.into(),
                value: Some(key.into()),
            };
            match self.store.commit(&[vec![write]]).await {
                // Another node is starting too.
                Err(StoreError::Fenced(_)) if self.leases.is_some() => {}
                stored => return stored.map(|()| (epoch, key)),
            }
        }
    }

    /// Whether any server has run on a store.
    pub async fn has_run(store: &dyn Store) -> Result<bool, StoreError> {
        store.read(SERVER).await.map(|rows| !rows.is_empty())
    }
}
