//! Turns a credential into an account.

mod attest;
mod jwt;
mod session;
mod telegram;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use freeexile_proto::auth::Attestation;
use freeexile_sdk::Reject;
use freeexile_sdk::core::Profile;
use freeexile_sim::NodeId;
use freeexile_store::Store;
use freeexile_wire::{Credential, Dialect, SIMULATOR_PREFIX};
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};

pub use attest::AppAttest;
use jwt::Jwt;
use session::{Claims, Sessions, Ticket};

use crate::gate::Quota;
use crate::{Config, ConfigError, lock};

/// How long a client has to reach the node that it is sent to.
const TICKET_LIFE: Duration = Duration::from_secs(15);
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
    /// When its session ends.
    expires: Duration,
}

/// Someone who wants to be believed.
pub struct Attempt {
    /// Who they say they are.
    pub credential: Credential,
    /// Their proof of being the real app, and the challenge that it must be over.
    pub attestation: Option<(Attestation, [u8; 32])>,
    /// What they speak, or `None` for one REST call.
    pub dialect: Option<Dialect>,
    /// Where they are.
    pub address: IpAddr,
}

/// Every way to log in, and how often an address may.
pub struct Logins {
    config: Arc<Config>,
    sessions: Sessions,
    jwt: Jwt,
    attest: Option<AppAttest>,
    studio: Vec<Arc<dyn Authenticator>>,
    store: Arc<dyn Store>,
    node: Option<NodeId>,
    /// Logins, new guests and REST calls.
    quotas: Mutex<[Quota; 3]>,
    /// Tickets that have been used, until they expire.
    spent: Mutex<BTreeSet<(u64, String)>>,
}

impl Logins {
    /// `key` signs session tokens.
    pub(crate) fn new(
        config: Arc<Config>,
        key: &[u8; 32],
        studio: Vec<Arc<dyn Authenticator>>,
        store: Arc<dyn Store>,
        node: Option<NodeId>,
    ) -> Result<Self, ConfigError> {
        let attest = config
            .attest
            .as_ref()
            .map(AppAttest::new)
            .transpose()
            .map_err(|why| config.error("attest.root", why))?;
        let (limits, minute) = (&config.limits, Duration::from_mins(1));
        let quotas = [
            (limits.logins_per_minute, minute),
            (limits.guests_per_hour, minute * 60),
            (limits.calls_per_minute, minute),
        ];
        let quotas = quotas.map(|(limit, window)| Quota::new(limit, window)).into();
        Ok(Self {
            sessions: Sessions::new(key),
            jwt: Jwt::new(&config)?,
            config,
            attest,
            studio,
            store,
            node,
            quotas,
            spent: Mutex::default(),
        })
    }

    /// Says who someone is, or refuses them.
    pub async fn verify(&self, attempt: Attempt, now: Duration) -> Result<Verified, Reject> {
        let Attempt { credential, attestation, dialect, address } = attempt;
        let session = if let Credential::Token(token) = &credential {
            self.sessions.open(token, now)
        } else {
            None
        };
        // Another node has asked all the rest of them already.
        if let Some(Ok(claims @ Claims { ticket: Some(ticket), .. })) = &session {
            self.spend(ticket, now)?;
            return Ok(Verified {
                expires: Duration::from_secs(claims.exp),
                profile: claims.clone().profile(),
            });
        }
        let auth = &self.config.auth;
        self.count(
            address,
            dialect.is_some(),
            credential == Credential::Guest && auth.guests,
            now,
        )?;
        let (profile, expires) = match (credential, session) {
            (_, Some(claims)) => {
                claims.map(|it| (it.clone().profile(), Some(Duration::from_secs(it.exp))))?
            }
            (Credential::Guest, _) if !auth.guests => return Err(Reject::new("guests_disabled")),
            (Credential::Guest, _) => {
                (profile("guest", with_role("guest", hex::encode(random::<16>())))?, None)
            }
            // An account's name is shown and recorded, so it must not be the token itself.
            (Credential::Simulator(token), _)
                if token.starts_with(SIMULATOR_PREFIX) && token.len() <= MAX_ACCOUNT_BYTES =>
            {
                let account = hex::encode(&digest(&SHA256, token.as_bytes()).as_ref()[..16]);
                (profile("simulator", with_role("simulator", account))?, None)
            }
            (Credential::Simulator(_), _) => return Err(invalid_token()),
            (Credential::Telegram(data), _) => {
                (profile("telegram", telegram::verify(&self.config.telegram, &data, now)?)?, None)
            }
            (Credential::Token(token), _) => (self.outside(&token).await?, None),
        };
        if profile.account.starts_with("simulator:") && !self.config.server.dev {
            return Err(Reject::new("simulator_disabled")
                .because("simulator tokens need a server in dev mode"));
        }
        let by_api = dialect.is_none_or(|dialect| dialect == Dialect::Envelope);
        let telegram = &self.config.telegram;
        if by_api
            && profile.account.starts_with("guest:")
            && (telegram.bot_token.is_some() || telegram.bot_id.is_some())
        {
            return Err(Reject::new("guests_disabled").because("open this game in Telegram"));
        }
        let exempt =
            |dialect| self.config.attest.as_ref().is_some_and(|it| it.exempt.contains(&dialect));
        if let Some(attest) =
            self.attest.as_ref().filter(|_| !exempt(dialect.unwrap_or(Dialect::Envelope)))
        {
            let (proof, challenge) = attestation.ok_or_else(|| {
                Reject::new("attestation_required").because("this server takes only its own app")
            })?;
            attest.admit(&*self.store, &proof, &challenge, now).await?;
        }
        // A guest has nothing else to log in with. Anyone else must go back to their issuer.
        let expires = match profile.account.starts_with("guest:") {
            true => now.saturating_add(auth.guest_session),
            false => expires.unwrap_or(now.saturating_add(auth.session)),
        };
        Ok(Verified { profile, expires })
    }

    /// The token that logs in as the same account again.
    pub(crate) fn session_token(&self, verified: &Verified) -> Result<String, Reject> {
        self.sessions.seal(&Claims::new(verified.profile.clone(), verified.expires))
    }

    /// The token that does so once, on another node.
    pub(crate) fn ticket(
        &self,
        verified: &Verified,
        node: NodeId,
        now: Duration,
    ) -> Result<String, Reject> {
        let mut claims = Claims::new(verified.profile.clone(), verified.expires);
        claims.ticket = Some(Ticket {
            node: node.0,
            nonce: hex::encode(random::<16>()),
            until: (now + TICKET_LIFE).as_secs(),
        });
        self.sessions.seal(&claims)
    }

    /// A node's number ends with its process, so its memory is enough to make a ticket single-use.
    fn spend(&self, ticket: &Ticket, now: Duration) -> Result<(), Reject> {
        let mut spent = lock(&self.spent);
        *spent = spent.split_off(&(now.saturating_sub(TICKET_LIFE).as_secs(), String::new()));
        let fresh = self.node == Some(NodeId(ticket.node))
            && spent.insert((ticket.until, ticket.nonce.clone()));
        if fresh { Ok(()) } else { Err(invalid_token()) }
    }

    fn count(
        &self,
        address: IpAddr,
        login: bool,
        guest: bool,
        now: Duration,
    ) -> Result<(), Reject> {
        let [logins, guests, calls] = &mut *lock(&self.quotas);
        let allowed = self.config.server.dev
            || if login { logins } else { calls }.take(address, now)
                && (!guest || guests.take(address, now));
        if allowed {
            Ok(())
        } else {
            Err(Reject::new("rate_limited").because("too many from this address"))
        }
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
