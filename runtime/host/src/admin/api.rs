//! The routes of the admin API.

use std::collections::BTreeMap;
use std::net::IpAddr;

use freeexile_sdk::{PlayerId, Reject};
use freeexile_sim::InstanceId;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Admin, PATIENCE};
use crate::http::{self, Request, Response};
use crate::server::{Handles, blocking};
use crate::{Hub, ToHub, ToStation};

/// Enough for a mod's file.
const UPLOAD_BYTES: usize = 16 << 20;
const JSON_BYTES: usize = 16 << 10;
/// The entities that a map shows.
const MAP_DOTS: usize = 5000;
/// The players or instances in one answer.
pub(super) const PAGE: usize = 1000;

impl Admin {
    pub(super) async fn api(&self, request: Request, client: IpAddr) -> Result<Response, Reject> {
        let (head, body) = request.into_parts();
        let (method, path) = (head.method.as_str(), head.uri.path());
        let parts: Vec<_> = path
            .split('/')
            .skip(2)
            .map(|part| percent_decode_str(part).decode_utf8_lossy())
            .collect();
        let parts: Vec<&str> = parts.iter().map(|part| &**part).collect();
        let query: BTreeMap<_, _> =
            form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
        let from = query.get("from").map_or(Ok(0), |from| number(from))?;
        if let Some(value) = self.view(method, &parts, from).await.transpose() {
            return value.map(http::ok);
        }

        let body =
            http::body(body, if method == "PUT" { UPLOAD_BYTES } else { JSON_BYTES }, PATIENCE * 6)
                .await?;
        let fields = match body.trim_ascii() {
            _ if method == "PUT" => json!({ "bytes": body.len() }),
            [] => json!({}),
            body => serde_json::from_slice(body)
                .map(Value::Object)
                .map_err(|error| malformed(format!("the body must be a JSON object: {error}")))?,
        };
        let mut entry =
            json!({ "from": client, "action": format!("{method} {path}"), "fields": fields });
        let unwritten = |error| {
            Reject::new("unavailable").because(format!("the audit log cannot be written: {error}"))
        };
        self.audit.write(entry.clone()).await.map_err(unwritten)?;
        let done = self.act(method, &parts, fields, body).await;
        if let Err(reject) = &done {
            entry["failed"] = reject.to_string().into();
            let _ = self.audit.write(entry).await;
        }
        done
    }

    /// What only shows how the server is doing, and so is not audited.
    async fn view(&self, method: &str, parts: &[&str], from: u64) -> Result<Option<Value>, Reject> {
        Ok(Some(match (method, parts) {
            ("GET", ["stats"]) => json!(self.shared.stats.read()),
            ("GET", ["audit"]) => self.audit.latest().await.into(),
            ("GET", ["players"]) => self.players(PlayerId(from)).await?,
            ("GET", ["instances"]) => self.ask(move |hub| instances(hub, from)).await?,
            ("GET", ["instances", id]) => self.map(InstanceId(number(id)?)).await?,
            ("GET", ["mods"]) => self.plugins().await?,
            ("GET", ["commands"]) => self.ask(commands).await?,
            ("GET", ["cluster"]) => {
                let me = self.handles()?.leases.map(|leases| leases.node());
                self.ask(move |hub| {
                    let disagreements = crate::hub::disagreements(&hub.nodes, me);
                    json!({ "node": me, "nodes": hub.nodes, "disagreements": disagreements })
                })
                .await?
            }
            _ => return Ok(None),
        }))
    }

    #[cfg_attr(not(feature = "wasm"), expect(unused_variables))]
    async fn act(
        &self,
        method: &str,
        parts: &[&str],
        mut fields: Value,
        body: bytes::Bytes,
    ) -> Result<Response, Reject> {
        Ok(http::ok(match (method, parts) {
            ("GET", ["backup"]) => return self.backup(),
            ("GET", ["recording"]) => return self.recording().await,
            ("GET", ["players", id]) => self.player(player(id)?, false).await?,
            ("GET", ["players", id, "export"]) => self.player(player(id)?, true).await?,
            ("DELETE", ["players", id]) => self.erase(player(id)?).await?,
            ("POST", ["players", id, "kick"]) => self.kick(player(id)?).await?,
            ("POST", ["players", id, "ban"]) => self.ban(player(id)?, Some(fields)).await?,
            ("POST", ["players", id, "unban"]) => self.ban(player(id)?, None).await?,
            ("POST", ["players", id, name]) => {
                fields["player_id"] = self.known(player(id)?).await?.0.into();
                self.command(name, fields).await?
            }
            #[cfg(feature = "wasm")]
            ("PUT", ["mods", file]) => self.load_mod(file, body).await?,
            #[cfg(feature = "wasm")]
            ("POST", ["mods", rest @ ..]) => self.change_mod(rest).await?,
            ("POST", ["content", "reload"]) => {
                let reloaded =
                    blocking(self.shared.clone(), |shared| shared.reload_content()).await;
                reloaded.map_err(|why| Reject::new("not_reloaded").because(why))?;
                #[cfg(feature = "wasm")]
                self.change_mod(&["reload"]).await?;
                said("the content is reloaded")
            }
            ("POST", ["drain"]) => {
                self.shared.drain.notify_one();
                said("the server is draining, and will then stop")
            }
            ("POST", ["commands", name] | [name]) => self.command(name, fields).await?,
            _ => return Err(not_found("there is no such route")),
        }))
    }

    pub(super) async fn command(&self, name: &str, fields: Value) -> Result<Value, Reject> {
        let (name, (tell, answer)) = (name.to_owned(), oneshot::channel());
        self.ask(move |hub| hub.command(&name, fields, |answer| _ = tell.send(answer))).await?;
        answer.await.map_err(|_| unavailable())?.map(said)
    }

    async fn map(&self, id: InstanceId) -> Result<Value, Reject> {
        let shard = self
            .ask(move |hub| hub.directory.places().find(|place| place.0 == id).map(|place| place.2))
            .await?;
        let (tell, map) = oneshot::channel();
        let look = move |shard: &mut freeexile_sim::Shard| {
            _ = tell.send(shard.survey(id, MAP_DOTS).map(|(zone, dots)| (zone.clone(), dots)))
        };
        let missing = || not_found("there is no such instance");
        self.handles()?.stations[shard.ok_or_else(missing)?]
            .send(ToStation::Inspect(Box::new(look)));
        let (zone, dots) = tokio::time::timeout(PATIENCE, map)
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(unavailable)?
            .ok_or_else(missing)?;
        Ok(json!({ "size": zone.size, "walls": zone.walls, "entities": dots }))
    }

    async fn plugins(&self) -> Result<Value, Reject> {
        let usage = self.shared.stats.update(|stats| stats.plugins.clone());
        let (program, quarantined) =
            self.ask(|hub| (hub.program.clone(), hub.quarantined.clone())).await?;
        let running = program.summaries().into_iter().map(|it| {
            let state = if quarantined.contains(&*it.name) { "quarantined" } else { "running" };
            let faults = usage.get(&it.name).map_or(0, |it| it.faults);
            json!({ "name": it.name, "version": it.version, "permissions": it.permissions, "state": state, "faults": faults })
        });
        #[cfg(feature = "wasm")]
        let running = running.chain(
            self.disabled_mods()
                .await
                .into_iter()
                .map(|name| json!({ "name": name, "permissions": {}, "state": "disabled" })),
        );
        Ok(running.collect())
    }

    /// Runs something on the hub.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Hub) -> T + Send + 'static,
    ) -> Result<T, Reject> {
        let (tell, answer) = oneshot::channel();
        let _ = self
            .handles()?
            .hub
            .send(vec![ToHub::Operate(Box::new(|hub| _ = tell.send(work(hub))))]);
        answer.await.map_err(|_| unavailable())
    }

    pub(super) fn handles(&self) -> Result<Handles, Reject> {
        self.shared.handles().ok_or_else(unavailable)
    }
}

fn instances(hub: &mut Hub, from: u64) -> Value {
    let places = hub.directory.places().filter(|place| place.0.0 >= from).take(PAGE);
    places.map(|(id, name, shard, players)| json!({ "id": id, "zone": name.zone, "key": name.key, "shard": shard, "players": players })).collect()
}

fn commands(hub: &mut Hub) -> Value {
    let commands = hub.program.commands().into_iter();
    commands.map(|(name, message)| json!({ "name": name, "fields": super::players::parsed(freeexile_wire::envelope::write(message, &[])) })).collect()
}

fn player(id: &str) -> Result<PlayerId, Reject> {
    number(id).map(PlayerId)
}

fn number(text: &str) -> Result<u64, Reject> {
    text.parse().map_err(|_| malformed("an id is a number"))
}

pub(super) fn said(message: impl Into<String>) -> Value {
    json!({ "message": message.into() })
}

pub(super) fn malformed(why: impl ToString) -> Reject {
    Reject::new("malformed").because(why.to_string())
}

pub(super) fn not_found(why: &'static str) -> Reject {
    Reject::new("not_found").because(why)
}

pub(super) fn failed(why: impl ToString) -> Reject {
    Reject::new("unavailable").because(why.to_string())
}

fn unavailable() -> Reject {
    failed("the server is stopping, stalled or without a lease")
}
