//! Playing the idle game as the envelope's client does, in raw JSON.

use ring::hmac::{HMAC_SHA256, Key, sign};
use serde_json::Value;

pub use freeexile_framework::client::Dialect;
pub use freeexile_framework::proto::idle::*;

use super::campaign::campaign;
use super::*;

pub const BOT_TOKEN: &str = "42:TEST";
/// Every enemy dies of one blow, which comes at once.
pub const EASY: &str =
    "plugins.idle.hero.attack.base = 1e9\nplugins.idle.hero.speed = { base = 10, most = 10 }\n";
pub const NOTHING: Value = Value::Null;
/// No fight can be won.
pub const HOPELESS: &str = "plugins.idle.hero.attack = { base = 0, each = 0 }\n";

pub fn idle_builder(toml: &str) -> freeexile_framework::Builder {
    campaign(&format!(
        "server.plugins = ['idle']\nworld.tick_rate = 10\nconnection.silence = '1day'\n{toml}"
    ))
}

pub fn idle(toml: &str) -> Harness {
    idle_builder(toml).harness().unwrap()
}

/// A hero's socket, with all that it has been sent.
pub struct Socket {
    pub mock: Mock,
    pub heard: Vec<Value>,
}

impl Socket {
    pub fn join(game: &mut Harness, name: &str) -> Self {
        let mock = game.join_in(name, Dialect::Envelope);
        let mut socket = Self { mock, heard: Vec::new() };
        game.run_until(|game| (!game[mock].inbox.is_empty()).then_some(()));
        socket.read(game);
        socket
    }

    pub fn send(&self, game: &mut Harness, kind: &str, payload: Value) {
        game[self.mock].send_json(&json!({"type": kind, "payload": payload})).unwrap();
    }

    /// Takes all up to the next event of one of these types, and gives its payload.
    #[track_caller]
    pub fn until(&mut self, game: &mut Harness, kinds: &[&str]) -> Value {
        let wanted = |it: &Value| kinds.iter().any(|kind| it["type"] == *kind);
        let at = game.run_until(|game| self.read(game).iter().position(wanted));
        self.heard.drain(..=at).next_back().unwrap()["payload"].clone()
    }

    #[track_caller]
    pub fn ask(&mut self, game: &mut Harness, kind: &str, payload: Value, answer: &str) -> Value {
        self.send(game, kind, payload);
        self.until(game, &[answer, "error"])
    }

    /// Fights one enemy to the end, and gives `combat_end` or `hero_died`.
    #[track_caller]
    pub fn fight(&mut self, game: &mut Harness) -> Value {
        while self.ask(game, "request_encounter", json!({}), "combat_start")["code"] == "too_soon" {
        }
        self.until(game, &["combat_end", "hero_died"])
    }

    pub fn read(&mut self, game: &mut Harness) -> &[Value] {
        self.heard.extend(game[self.mock].inbox.drain(..).map(|incoming| {
            match incoming {
                Incoming::Json(json) => json,
                Incoming::Binary(opcode, payload) => serde_json::from_slice(
                    &freeexile_wire::envelope::wrap(&ROUTES, opcode, &payload).unwrap(),
                )
                .unwrap(),
            }
        }));
        &self.heard
    }
}

static ROUTES: std::sync::LazyLock<freeexile_wire::Routes> = std::sync::LazyLock::new(|| {
    let mut routes = freeexile_wire::Routes::empty();
    let schema =
        freeexile_wire::Schema::new([<HeroState as freeexile_framework::sdk::Contract>::SCHEMA])
            .unwrap();
    schema.messages().for_each(|message| _ = routes.add(&message, ""));
    routes
});

pub fn hero(game: &mut Harness, name: &str) -> Value {
    game.rest(name, "GET /hero", json!(null)).1
}

/// What Telegram would give a Mini App for these fields.
pub fn signed(token: &str, fields: &[(&str, &str)]) -> String {
    let sorted: BTreeMap<_, _> = fields.iter().copied().collect();
    let text =
        sorted.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("\n");
    let secret = sign(&Key::new(HMAC_SHA256, b"WebAppData"), token.as_bytes());
    let hash = hex::encode(sign(&Key::new(HMAC_SHA256, secret.as_ref()), text.as_bytes()));
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields)
        .append_pair("hash", &hash)
        .finish()
}

pub fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub fn init_data(user: u64) -> String {
    signed(
        BOT_TOKEN,
        &[
            ("auth_date", &unix_time().to_string()),
            ("user", &format!(r#"{{"id":{user},"first_name":"Ann + \/ é"}}"#)),
        ],
    )
}

pub fn progress(hero: &Value) -> [Value; 6] {
    ["level", "xp", "gold", "weapon", "armor", "state"].map(|key| hero[key].clone())
}
