//! A Telegram Mini App's `initData`, checked by the bot's token or by Telegram's public key.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use freeexile_sdk::Reject;
use ring::hmac::{self, HMAC_SHA256, Key};
use ring::signature::{ED25519, UnparsedPublicKey};
use serde::Deserialize;

use super::{Identity, expired_token, invalid_token};
use crate::TelegramConfig;

/// How far ahead of ours Telegram's clock may be.
const LEEWAY: Duration = Duration::from_mins(5);

#[derive(Deserialize)]
struct User {
    id: std::num::NonZeroU64,
    #[serde(default)]
    first_name: String,
}

pub(super) fn verify(
    config: &TelegramConfig,
    init_data: &str,
    now: Duration,
) -> Result<Identity, Reject> {
    let mut fields = BTreeMap::new();
    for (key, value) in form_urlencoded::parse(init_data.as_bytes()) {
        // Any of these would let other fields be read out of the same signed text.
        if key.contains(['=', '\n']) || value.contains('\n') || fields.insert(key, value).is_some()
        {
            return Err(invalid_token());
        }
    }
    let signed = |without: &[&str]| {
        let kept = fields.iter().filter(|(key, _)| !without.contains(&key.as_ref()));
        kept.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("\n")
    };
    let by_token = || {
        let secret = hmac::sign(
            &Key::new(HMAC_SHA256, b"WebAppData"),
            config.bot_token.as_ref()?.0.as_bytes(),
        );
        let hash = hex::decode(fields.get("hash")?.as_bytes()).ok()?;
        hmac::verify(&Key::new(HMAC_SHA256, secret.as_ref()), signed(&["hash"]).as_bytes(), &hash)
            .ok()
    };
    let by_key = || {
        let text = format!("{}:WebAppData\n{}", config.bot_id?, signed(&["hash", "signature"]));
        let signature =
            BASE64_URL_SAFE_NO_PAD.decode(fields.get("signature")?.trim_end_matches('=')).ok()?;
        UnparsedPublicKey::new(&ED25519, hex::decode(&config.public_key).ok()?)
            .verify(text.as_bytes(), &signature)
            .ok()
    };
    by_token().or_else(by_key).ok_or_else(invalid_token)?;

    let date = fields.get("auth_date").and_then(|date| date.parse().ok()).map(Duration::from_secs);
    let date = date.filter(|date| *date <= now + LEEWAY).ok_or_else(invalid_token)?;
    if now.saturating_sub(date) > config.max_age {
        return Err(expired_token());
    }
    let user = fields.get("user").and_then(|user| serde_json::from_str(user).ok());
    let User { id, first_name } = user.ok_or_else(invalid_token)?;
    Ok(Identity { name: first_name, ..Identity::new(id.to_string()) })
}
