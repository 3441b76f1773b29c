//! Turns a credential into an account.

mod jwt;
mod session;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freeexile_sdk::Reject;
use freeexile_sdk::core::Profile;
use freeexile_wire::Credential;
use ring::rand::{SystemRandom, generate};

use jwt::Jwt;
use session::Sessions;

use crate::{Config, ConfigError};

const SIMULATOR_PREFIX: &str = "DEV_SIMULATOR_TOKEN";
/// The one simulator token that several live clients may use, each as a player of its own.
pub(crate) const SHARED_SIMULATOR_TOKEN: &str = "DEV_SIMULATOR_TOKEN_LOCAL";
const MAX_ACCOUNT_BYTES: usize = 256;
const MAX_NAME_CHARS: usize = 64;

/// A studio's own way to log in. It sees each token that is not a session token, before the JWT
/// settings do.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// Says whose token this is, passes it on with `Ok(None)`, or refuses the login.
    async fn authenticate(&self, token: &str) -> Result<Option<Identity>, Reject>;
}

/// Who a token belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// What tells this account from all others, in at most 256 bytes.
    pub account: String,
    /// A word for plugins to read. It grants nothing by itself.
    pub role: String,
    /// What other players call them. It may be empty.
    pub name: String,
}

impl Identity {
    /// An account with the role `player` and no name.
    pub fn new(account: impl Into<String>) -> Self {
        Self { account: account.into(), role: "player".into(), name: String::new() }
    }
}

/// A login that has been believed.
#[derive(Clone)]
pub struct Verified {
    pub(crate) profile: Profile,
    pub(crate) session_token: String,
}

/// Every way to log in.
pub(crate) struct Logins {
    config: crate::AuthConfig,
    dev: bool,
    sessions: Sessions,
    jwt: Jwt,
    studio: Vec<Arc<dyn Authenticator>>,
}

impl Logins {
    /// `key` signs session tokens.
    pub fn new(
        config: &Config,
        key: &[u8; 32],
        studio: Vec<Arc<dyn Authenticator>>,
    ) -> Result<Self, ConfigError> {
        let (sessions, jwt) = (Sessions::new(key), Jwt::new(config)?);
        Ok(Self { config: config.auth.clone(), dev: config.server.dev, sessions, jwt, studio })
    }

    pub async fn verify(&self, credential: Credential, now: Duration) -> Result<Verified, Reject> {
        let (profile, expires) = match credential {
            Credential::Guest if !self.config.guests => return Err(Reject::new("guests_disabled")),
            Credential::Guest => {
                (profile("guest", with_role("guest", hex::encode(random::<16>())))?, None)
            }
            Credential::Simulator(token) if token.starts_with(SIMULATOR_PREFIX) => {
                (profile("simulator", with_role("simulator", token))?, None)
            }
            Credential::Simulator(_) => return Err(invalid_token()),
            Credential::Token(token) => match self.sessions.open(&token, now) {
                Some(session) => session.map(|(profile, expires)| (profile, Some(expires)))?,
                None => (self.outside(&token).await?, None),
            },
        };
        if profile.account.starts_with("simulator:") && !self.dev {
            return Err(Reject::new("simulator_disabled")
                .because("simulator tokens need a server in dev mode"));
        }
        // A guest has nothing else to log in with. Anyone else must go back to their issuer.
        let expires = match profile.account.starts_with("guest:") {
            true => now.saturating_add(self.config.guest_session),
            false => expires.unwrap_or(now.saturating_add(self.config.session)),
        };
        Ok(Verified { session_token: self.sessions.seal(&profile, expires)?, profile })
    }

    async fn outside(&self, token: &str) -> Result<Profile, Reject> {
        for authenticator in &self.studio {
            if let Some(identity) = authenticator.authenticate(token).await? {
                return profile("studio", identity);
            }
        }
        profile("jwt", self.jwt.verify(token)?)
    }
}

/// Each way to log in has accounts of its own, so none can be used to reach another's.
fn profile(realm: &str, Identity { account, role, name }: Identity) -> Result<Profile, Reject> {
    if account.is_empty() || account.len() > MAX_ACCOUNT_BYTES {
        return Err(invalid_token());
    }
    let [role, name] = [role, name].map(|text| text.chars().take(MAX_NAME_CHARS).collect());
    Ok(Profile { account: format!("{realm}:{account}"), role, name })
}

fn with_role(role: &str, account: String) -> Identity {
    Identity { role: role.into(), ..Identity::new(account) }
}

fn invalid_token() -> Reject {
    Reject::new("invalid_token")
}

fn expired_token() -> Reject {
    Reject::new("expired_token")
}

/// Bytes from the operating system's generator.
pub(crate) fn random<const N: usize>() -> [u8; N]
where
    [u8; N]: ring::rand::RandomlyConstructable,
{
    generate(&SystemRandom::new()).expect("the system has a random generator").expose()
}
