//! Session tokens and tickets: JWTs that the server signs for itself. The key is in the store, so
//! they outlast a restart and hold on every node.

use std::time::Duration;

use freeexile_sdk::Reject;
use freeexile_sdk::core::Profile;
use jsonwebtoken::{DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use super::{expired_token, invalid_token};

const KEY_ID: &str = "freeexile-session";

pub(super) struct Sessions {
    signing: EncodingKey,
    checking: DecodingKey,
    rules: Validation,
}

/// What a token says. Times are seconds since the Unix epoch.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Claims {
    sub: String,
    role: String,
    name: String,
    pub exp: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket: Option<Ticket>,
}

/// What makes a token good for one login, on one node.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ticket {
    pub node: u64,
    pub nonce: String,
    pub until: u64,
}

impl Claims {
    pub fn new(Profile { account: sub, role, name }: Profile, expires: Duration) -> Self {
        Self { sub, role, name, exp: expires.as_secs(), ticket: None }
    }

    pub fn profile(self) -> Profile {
        Profile { account: self.sub, role: self.role, name: self.name }
    }
}

impl Sessions {
    pub fn new(key: &[u8; 32]) -> Self {
        // Expiry is checked against the server's own clock, which a test can move.
        let rules = Validation { validate_exp: false, ..Validation::default() };
        let keys = EncodingKey::from_secret(key).ok().zip(DecodingKey::from_secret(key).ok());
        let (signing, checking) = keys.expect("the key is not empty");
        Self { signing, checking, rules }
    }

    pub fn seal(&self, claims: &Claims) -> Result<String, Reject> {
        let header = Header { kid: Some(KEY_ID.into()), ..Header::default() };
        jsonwebtoken::encode(&header, claims, &self.signing).map_err(|_| Reject::new("unavailable"))
    }

    /// What a token says, or `None` if it is not one of these at all. A ticket has its own expiry,
    /// since a player may have played on past their session's.
    pub fn open(&self, token: &str, now: Duration) -> Option<Result<Claims, Reject>> {
        jsonwebtoken::decode_header(token).ok()?.kid.filter(|id| id == KEY_ID)?;
        Some(
            match jsonwebtoken::decode::<Claims>(token, &self.checking, &self.rules)
                .map(|token| token.claims)
            {
                Ok(claims)
                    if claims.ticket.as_ref().map_or(claims.exp, |it| it.until)
                        <= now.as_secs() =>
                {
                    Err(expired_token())
                }
                Ok(claims) => Ok(claims),
                Err(_) => Err(invalid_token()),
            },
        )
    }
}
