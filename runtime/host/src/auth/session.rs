//! Session tokens: JWTs that the server signs for itself, so they outlast a restart.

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

#[derive(Serialize, Deserialize)]
struct Claims {
    sub: String,
    role: String,
    name: String,
    exp: u64,
}

impl Sessions {
    pub fn new(key: &[u8; 32]) -> Self {
        // Expiry is checked against the server's own clock, which a test can move.
        let rules = Validation { validate_exp: false, ..Validation::default() };
        let (signing, checking) = EncodingKey::from_secret(key)
            .ok()
            .zip(DecodingKey::from_secret(key).ok())
            .expect("the key is not empty");
        Self { signing, checking, rules }
    }

    pub fn seal(&self, profile: &Profile, expires: Duration) -> Result<String, Reject> {
        let Profile { account: sub, role, name } = profile.clone();
        let header = Header { kid: Some(KEY_ID.into()), ..Header::default() };
        let token = jsonwebtoken::encode(
            &header,
            &Claims { sub, role, name, exp: expires.as_secs() },
            &self.signing,
        );
        token.map_err(|_| Reject::new("unavailable"))
    }

    /// Whose token it is and when it expires, or `None` if it is not a session token at all.
    pub fn open(&self, token: &str, now: Duration) -> Option<Result<(Profile, Duration), Reject>> {
        jsonwebtoken::decode_header(token).ok()?.kid.filter(|id| id == KEY_ID)?;
        Some(
            match jsonwebtoken::decode::<Claims>(token, &self.checking, &self.rules)
                .map(|token| token.claims)
            {
                Ok(Claims { exp, .. }) if exp <= now.as_secs() => Err(expired_token()),
                Ok(Claims { sub: account, role, name, exp }) => {
                    Ok((Profile { account, role, name }, Duration::from_secs(exp)))
                }
                Err(_) => Err(invalid_token()),
            },
        )
    }
}
