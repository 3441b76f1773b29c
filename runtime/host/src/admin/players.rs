//! What an operator can see of a player, and do to one.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use freeexile_sdk::{PlayerId, Reject};
use freeexile_sim::{Ban, Post};
use freeexile_store::Write;
use freeexile_wire::{Close, runs_on_erase};
use prost::Message;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Admin;
use super::api::{PAGE, failed, malformed, not_found, said};
use crate::keeper::owner_key;
use crate::{StoreOp, ToHub};

/// How often, and how many times, an erasure looks whether its player has left.
const ERASE_WAIT: (Duration, u32) = (Duration::from_millis(100), 100);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BanRequest {
    #[serde(default)]
    reason: String,
    /// Without it, the ban is for good.
    seconds: Option<u64>,
}

impl Admin {
    pub(super) async fn players(&self, from: PlayerId) -> Result<Value, Reject> {
        let roster = self
            .ask(move |hub| {
                Vec::from_iter(
                    hub.directory
                        .roster(from)
                        .take(PAGE)
                        .map(|it| (it.0, it.1, it.2.clone(), it.3)),
                )
            })
            .await?;
        let describe = |(id, instance, name, profile): (
            _,
            _,
            freeexile_sim::InstanceName,
            freeexile_sdk::core::Profile,
        )| {
            json!({ "id": id, "account": profile.account, "name": profile.name, "role": profile.role, "zone": name.zone, "key": name.key, "instance": instance })
        };
        Ok(roster.into_iter().map(describe).collect())
    }

    /// What is stored of a player. An export also has each row's bytes.
    pub(super) async fn player(&self, id: PlayerId, export: bool) -> Result<Value, Reject> {
        let (handles, account, owner) =
            (self.handles()?, self.account(id).await?, owner_key(&id.into()));
        let rows = handles.store.read(&owner).await.map_err(failed)?;
        let bytes = export.then(|| {
            rows.iter()
                .map(|(name, value)| (name.clone(), BASE64_STANDARD.encode(value).into()))
                .collect::<Map<_, _>>()
        });
        let (program, place) =
            self.ask(move |hub| (hub.program.clone(), hub.directory.locate(id).cloned())).await?;
        let records: Map<_, _> =
            program.describe(rows).into_iter().map(|(name, json)| (name, parsed(json))).collect();
        let node = self.holder(id).await?;
        let mut player = json!({ "id": id, "account": account, "online": place.is_some() || node.is_some(), "place": place, "node": node, "records": records });
        player
            .as_object_mut()
            .into_iter()
            .zip(bytes)
            .for_each(|(player, bytes)| _ = player.insert("rows".into(), bytes.into()));
        Ok(player)
    }

    pub(super) async fn kick(&self, id: PlayerId) -> Result<Value, Reject> {
        match self.send_away(id).await? {
            true => Ok(said(format!("player {id} is kicked"))),
            false => Err(not_found("that player is not in the world")),
        }
    }

    /// Bans a player, or with no `fields` lifts that.
    pub(super) async fn ban(&self, id: PlayerId, fields: Option<Value>) -> Result<Value, Reject> {
        let (handles, owner) = (self.handles()?, owner_key(&self.known(id).await?.into()));
        let ban = fields.map(serde_json::from_value).transpose().map_err(malformed)?.map(
            |BanRequest { reason, seconds }| {
                let until = seconds.map(|seconds| {
                    (handles.clock.now().as_millis() as u64)
                        .saturating_add(seconds.saturating_mul(1000))
                });
                Ban { until, reason }.encode_to_vec()
            },
        );
        let banned = ban.is_some();
        handles
            .store
            .commit(&[vec![Write { owner, epoch: None, row: Ban::ROW.into(), value: ban }]])
            .await
            .map_err(failed)?;
        if banned {
            self.send_away(id).await?;
        }
        Ok(said(format!("player {id} is {}", if banned { "banned" } else { "no longer banned" })))
    }

    /// The account goes first, so that no new login can bring the player back meanwhile.
    pub(super) async fn erase(&self, id: PlayerId) -> Result<Value, Reject> {
        let (handles, owner) = (self.handles()?, owner_key(&id.into()));
        match handles.store.account(id.0).await.map_err(failed)? {
            Some(account) => handles.store.forget(&account).await.map_err(failed)?,
            None if handles.store.read(&owner).await.map_err(failed)?.is_empty() => {
                return Err(not_found("there is no such player"));
            }
            None => {}
        }
        for _ in 0..ERASE_WAIT.1 {
            // Behind their last commit, and any login that had found the account.
            let (tell, done) = tokio::sync::oneshot::channel();
            let barrier = ToHub::Operate(Box::new(move |hub| _ = tell.send(hub.directory.has(id))));
            let here = self.send_away(id).await?;
            let _ = handles.keeper.send(StoreOp::Then(barrier.into()));
            if !(here || done.await.map_err(failed)?) {
                let rows = handles.store.read(&owner).await.map_err(failed)?;
                let removals = rows.into_iter().map(|(row, _)| Write {
                    owner: owner.clone(),
                    epoch: None,
                    row,
                    value: None,
                });
                handles.store.commit(&[removals.collect()]).await.map_err(failed)?;
                return self.erase_copies(id).await;
            }
            tokio::time::sleep(ERASE_WAIT.0).await;
        }
        Err(failed("the account is gone, but the player is still in the world: ask again"))
    }

    /// Has plugins remove what they keep of a player elsewhere. One that fails stops no other.
    async fn erase_copies(&self, id: PlayerId) -> Result<Value, Reject> {
        let program = self.ask(|hub| hub.program.clone()).await?;
        let mut failures = Vec::new();
        for (name, _) in program.commands().into_iter().filter(|it| runs_on_erase(it.1)) {
            let done = self.command(&name, json!({ "player_id": id.0 })).await;
            failures.extend(done.err().map(|why| format!("`{name}` ({why})")));
        }
        if failures.is_empty() {
            return Ok(said(format!("player {id} is erased")));
        }
        let failures = failures.join(", ");
        Err(failed(format!(
            "player {id} is erased, but run these commands for them again: {failures}"
        )))
    }

    pub(super) async fn known(&self, id: PlayerId) -> Result<PlayerId, Reject> {
        self.account(id).await.map(|_| id)
    }

    async fn account(&self, id: PlayerId) -> Result<String, Reject> {
        self.handles()?
            .store
            .account(id.0)
            .await
            .map_err(failed)?
            .ok_or_else(|| not_found("there is no such player"))
    }

    /// Kicks a player wherever they are, and says whether they were anywhere.
    async fn send_away(&self, id: PlayerId) -> Result<bool, Reject> {
        let here = self.ask(move |hub| {
            hub.directory.post(id.into(), Post::Logout(Close::Kicked));
            hub.directory.has(id)
        });
        Ok(here.await? || self.holder(id).await?.is_some())
    }

    async fn holder(&self, id: PlayerId) -> Result<Option<u64>, Reject> {
        let Some(leases) = self.handles()?.leases else { return Ok(None) };
        leases.holder(&owner_key(&id.into())).await.map_err(failed)
    }
}

pub(super) fn parsed(json: Option<String>) -> Value {
    json.and_then(|json| json.parse().ok()).unwrap_or_default()
}
