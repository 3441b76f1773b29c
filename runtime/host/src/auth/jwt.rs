//! JWTs from a studio's own account service.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde::Deserialize;

use super::{Identity, expired_token, invalid_token};
use crate::{Config, ConfigError};

/// How far the issuer's clock may be from ours, in seconds.
const LEEWAY: u64 = 5;

/// Each key, with the rules for it. A key takes only the algorithms of its own family, so a
/// public key can never be used as a shared secret.
pub(super) struct Jwt(Vec<(DecodingKey, Validation)>);

#[derive(Deserialize)]
struct Claims {
    sub: String,
    role: Option<String>,
    name: Option<String>,
}

impl Jwt {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let jwt = &config.auth.jwt;
        let secret = jwt.secret.iter().map(|secret| {
            let key = DecodingKey::from_secret(secret.0.as_bytes());
            Ok((
                key.map_err(|error| config.error("auth.jwt.secret", error))?,
                AlgorithmFamily::Hmac,
            ))
        });
        let public = jwt.public_keys.iter().map(|path| {
            let error = |why: String| {
                config.error("auth.jwt.public_keys", format!("{}: {why}", path.display()))
            };
            let pem = std::fs::read(path).map_err(|why| error(why.to_string()))?;
            let key = (DecodingKey::from_rsa_pem(&pem).map(|key| (key, AlgorithmFamily::Rsa)))
                .or_else(|_| DecodingKey::from_ec_pem(&pem).map(|key| (key, AlgorithmFamily::Ec)))
                .or_else(|_| DecodingKey::from_ed_pem(&pem).map(|key| (key, AlgorithmFamily::Ed)));
            key.map_err(|_| error("it is not an RSA, ECDSA or Ed25519 public key in PEM".into()))
        });
        let with_rules = |(key, family)| {
            let mut rules = Validation::new_for_family(family);
            (rules.leeway, rules.validate_nbf) = (LEEWAY, true);
            let mut required = vec!["exp", "sub"];
            if let Some(issuer) = &jwt.issuer {
                rules.set_issuer(&[issuer]);
                required.push("iss");
            }
            if let Some(audience) = &jwt.audience {
                rules.set_audience(&[audience]);
                required.push("aud");
            }
            rules.set_required_spec_claims(&required);
            (key, rules)
        };
        secret.chain(public).map(|key| key.map(with_rules)).collect::<Result<_, _>>().map(Self)
    }

    pub fn verify(&self, token: &str) -> Result<Identity, freeexile_sdk::Reject> {
        for (key, rules) in &self.0 {
            match jsonwebtoken::decode::<Claims>(token, key, rules).map(|token| token.claims) {
                Ok(Claims { sub, role, name }) => {
                    let plain = Identity::new(sub);
                    return Ok(Identity {
                        role: role.unwrap_or(plain.role),
                        name: name.unwrap_or(plain.name),
                        ..plain
                    });
                }
                Err(error) if *error.kind() == ErrorKind::ExpiredSignature => {
                    return Err(expired_token());
                }
                Err(_) => {}
            }
        }
        Err(invalid_token())
    }
}
